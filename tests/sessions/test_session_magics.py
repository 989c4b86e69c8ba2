import sys

import pytest

from harness.kernel import PATIENCE, Kernel

SHELL = "%%remote shell --on bench-0 --session test"
PYTHON = f"%%remote python --on bench-0 --interpreter {sys.executable}"


def loaded(hub):
    kernel = Kernel(hub)
    kernel.run("%load_ext snippbot_nb")
    return kernel


@pytest.fixture(scope="module")
def kernel(hub):
    with loaded(hub) as kernel:
        yield kernel


def test_a_session_outlives_the_kernel(hub, kernel, session):
    with loaded(hub) as first:
        first.run(f"{SHELL}\ncd /; kept=across")
    assert "/ across" in kernel.run(f"{SHELL}\necho $PWD $kept").text


def test_values_tables_and_an_interrupt(kernel, session):
    cell = f"{PYTHON} --session test"
    kernel.run("import pandas as pd; frame = pd.DataFrame({'word': ['<b>x</b>']}); n = 2")
    shown = kernel.run(f"{cell} --push frame,n --pull twice\ntwice = n * 2\nframe")
    assert "<table" in shown.html and "&lt;b&gt;x" in shown.html and "<b>x" not in shown.html
    assert kernel.run("twice").text == "4"

    running = kernel.start(f"{cell}\nimport time\ntry:\n    print('asleep'); time.sleep(60)\nfinally:\n    n = 9")
    kernel.wait(running, until=lambda cell: "asleep" in cell.text)
    kernel.interrupt()
    assert kernel.wait(running).error["ename"] == "KeyboardInterrupt"
    kernel.run(f"{cell} --pull n\npass")
    assert kernel.run("n").text == "9"


def test_a_pull_from_a_fleet(kernel):
    kernel.run(f"{PYTHON.replace('bench-0', 'tag:local')} --pull x\nx = 1")
    assert kernel.run("x").text == "{'bench-0': 1, 'bench-1': 1}"


def test_an_asked_secret_reaches_the_job_and_not_the_notebook(kernel, session):
    cell = kernel.start(f'{SHELL} --ask PW --pty\n[ -t 1 ] && echo "length ${{#PW}} $PW"')
    assert kernel.client.get_stdin_msg(timeout=PATIENCE)["content"]["password"]
    kernel.client.input("open sesame")
    assert "length 11 ********" in kernel.wait(cell).text
    assert "sesame" not in repr(cell.messages)
