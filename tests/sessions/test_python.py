import contextlib
import io
import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import snippbot_nb as snb
from benchmarks.suites.sessions import measurements
from harness.processes import alive, processes_of


def test_a_session_keeps_its_namespace_and_shows_the_last_expression(pi, py, session, tmp_path):
    (tmp_path / "json.py").write_text("raise SystemExit('the worker must not import this')")
    assert py("x = 6\ndef times(n):\n    return x * n", cwd=str(tmp_path), env={"GIVEN": 1}).stdout == ""
    (tmp_path / "mine.py").write_text("WORD = 'é'")
    assert (
        pi.python("import os, mine\nprint(mine.WORD, os.environ['GIVEN'])\ntimes(7)", session=session).stdout
        == "é 1\n42\n"
    )
    assert py("\n    if x:\n        x += 1\n    x\n    ").stdout == "7\n"
    assert py("times(1);  # hidden").stdout == py("None").stdout == ""
    assert py("import asyncio\r\nawait asyncio.sleep(0, __name__)").stdout == "'__main__'\n"
    assert py("input()", stdin=b"typed\nleft over\n").stdout == "'typed'\n"
    assert py("input()").error.startswith("EOFError")


def test_postponed_annotations_are_off_until_a_cell_asks_and_then_stay_on(py):
    assert py("def f(x: int): pass\nf.__annotations__").stdout == "{'x': <class 'int'>}\n"
    py("from __future__ import annotations")
    assert py("def f(x: Later): pass\nf.__annotations__").stdout == "{'x': 'Later'}\n"


def test_an_exception_shows_the_cells_lines_and_none_of_ours(py):
    py("def divide(n):\n    return 1 / n")
    result = py("print('before')\ndivide(0)")
    assert (result.exit_code, result.stdout, result.error) == (1, "before\n", "ZeroDivisionError: division by zero")
    assert '"<cell 2>", line 2, in <module>\n    divide(0)' in result.stderr
    assert '"<cell 1>", line 2, in divide\n    return 1 / n' in result.stderr
    assert "snippbot" not in result.stderr
    syntax = py("print('no')\n1 +")
    assert syntax.stdout == "" and "1 +" in syntax.stderr and syntax.error.startswith("SyntaxError")
    assert py("import sys; sys.exit(3)").exit_code == 3
    assert py("divide(1)").stdout == "1.0\n"


@pytest.mark.parametrize(
    "work",
    [
        "print('early'); time.sleep(60)",
        "print('early')\n    while True: pass",
        "os.system('echo early; sleep 60')",
        "print('early'); await asyncio.sleep(60)",
        "with multiprocessing.get_context('fork').Pool(1) as pool: print('early'); pool.apply(time.sleep, [60])",
    ],
)
def test_a_cancel_raises_keyboard_interrupt_and_keeps_the_session(pi, py, session, work):
    py("import asyncio, multiprocessing, os, time")
    code = f"try:\n    {work}\n    print('no')\nfinally:\n    cleaned = True"
    job = pi.start("python", code=code, session=session)
    next(job.stream())
    job.cancel()
    result = job.wait(check=False)
    assert result.status == "cancelled" and "no" not in result.stdout and "KeyboardInterrupt" in result.stderr
    assert not processes_of(job.id)
    assert py("cleaned, multiprocessing.active_children()").stdout == "(True, [])\n"


def test_a_cell_that_will_not_stop_costs_its_session_and_says_so(pi, py, session):
    code = """
import os, signal, time
signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
print(os.getpid())
time.sleep(60)
"""
    job = pi.start("python", code=code, session=session, interpreter=sys.executable)
    pid = int(next(job.stream()))
    with contextlib.suppress(snb.DeviceOffline):  # on a loaded machine, the wait for the cancel can run out first
        job.cancel()
    assert "did not stop within 4 s" in job.wait(check=False).stderr and not alive(pid)
    assert "did not run" in py("1").error
    pi.reset_session(session)
    assert pi.python("import sys; print(sys.executable)", session=session).stdout == f"{sys.executable}\n"


def test_a_crash_is_reported_with_the_output_so_far(py):
    result = py("import os; print('last words'); os.kill(os.getpid(), 9)")
    assert (result.exit_code, result.stdout) == (137, "last words\n") and "lack of memory" in result.error
    assert "lack of memory" in py("1").error


def test_no_output_reaches_another_cell(py):
    py("""
import asyncio, logging, os, subprocess, sys, threading
from concurrent.futures import ThreadPoolExecutor
logging.basicConfig(format="%(message)s")
pool, go = ThreadPoolExecutor(1), threading.Event()
pool.submit(lambda: (go.wait(), print("late")))
async def late():
    await asyncio.to_thread(go.wait)
    print("late")
task = asyncio.ensure_future(late())
await asyncio.sleep(0)
thread = threading.Thread(target=lambda: (go.wait(), print("late"), logging.error("late")))
thread.start()
child = subprocess.Popen("read x; echo late; echo late >&2", shell=True, stdin=subprocess.PIPE)
""")
    result = py(
        "go.set(); thread.join(); child.communicate(); await task\n"
        "pool.submit(print, 'mine').result(); logging.error('log')"
    )
    assert (result.stdout, result.stderr) == ("mine\n", "log\n")
    for code in [
        "sys.stdout = sys.stderr = open(os.devnull, 'w')",
        "sys.stdout.close(); sys.stdin.close()",
        "import io; sys.stdout = io.TextIOWrapper(sys.stdout.detach()); print('buffered')",
        "os.close(0); os.close(1); os.close(2)",
        "os.dup2(2, 1)",
        "import ctypes; ctypes.CDLL(None).printf(b'from C');",
        "os.write(1, bytes(range(256)) * 9999);",
        "os.fork() and os.wait();",
    ]:
        assert py(code).exit_code == 0, code
        following = py("print('out'); os.system('echo err >&2');")
        assert (following.stdout, following.stderr) == ("out\n", "err\n"), code


@pytest.mark.parametrize(
    "start",
    [
        "threading.Thread(target=work).start()",
        "pool.apply_async(work)",
        "pool.apply_async(go.wait, callback=work)",
        "pool.map_async(func=work, iterable=[1])",
        "pool.imap_unordered(work, [1])",
    ],
)
def test_what_a_leftover_thread_writes_or_starts_stays_out_of_later_cells(py, start):
    py(f"""
import os, pickle, subprocess, sys, threading
from multiprocessing.pool import ThreadPool
pool, go, done, got = ThreadPool(1), threading.Event(), threading.Event(), []
def work(*_):
    go.wait()
    print("printed", flush=True)
    os.write(1, b"written\\n")
    subprocess.run(["echo", "inherited"])
    subprocess.run(["echo", "passed"], stdout=sys.stdout)
    got.append(os.waitstatus_to_exitcode(os.system("echo system >&2; exit 3")))
    got.append(subprocess.check_output(["echo", "captured"]))
    done.set()
{start};
""")
    later = py("go.set(); done.wait(); got")
    assert (later.stdout, later.stderr) == ("[3, b'captured\\n']\n", "")
    own = py("pool.map(work, [1]); pickle.loads(pickle.dumps(os.system)) is os.system")
    assert (own.stdout, own.stderr) == ("printed\nwritten\ninherited\npassed\nTrue\n", "system\n")


def test_without_a_session_it_ends_as_a_script_does(pi, tmp_path):
    code = f"""
import atexit, subprocess, threading
open_file = open({str(tmp_path / "unclosed")!r}, "w")
open_file.write("flushed")
threading.Timer(0.05, print, ["thread"]).start()
atexit.register(print, "exit")
subprocess.Popen(["sleep", "60"]);
"""
    result = pi.python(code, interpreter=sys.prefix)
    (child,) = processes_of(result.id)
    child.kill()
    assert result.stdout == "thread\nexit\n" and (tmp_path / "unclosed").read_text() == "flushed"
    job = pi.start("python", code="import os; print(1); os.system('sleep 60')", interpreter=sys.executable)
    next(job.stream())
    job.cancel()
    assert not processes_of(job.id)


def test_the_default_interpreter_is_the_python3_on_the_device_s_path(pi, tmp_path):
    (tmp_path / "python3").symlink_to(Path(sys.executable).resolve())
    code = "import importlib.util, sys; print(sys.executable, importlib.util.find_spec('spake2'))"
    assert pi.python(code, env={"PATH": str(tmp_path)}).stdout == f"{tmp_path}/python3 None\n"


def test_a_wrong_interpreter_is_named_and_leaves_no_session(py):
    assert "There is no Python at 'nowhere/python'" in py("1", interpreter="nowhere/python").error
    assert "did not start as a Python" in py("1", interpreter="false").error
    assert py("1").ok
    assert "Close it first" in py("1", interpreter="false").error


def test_tables_figures_images_and_values_come_back(py):
    frame = pd.DataFrame({"x": np.arange(100_000) / 2, "word": "<b>"})
    result = py("double = frame.assign(x=frame.x * 2)\nframe", push={"frame": frame}, pull=["double"])
    pd.testing.assert_frame_equal(result.values["double"], frame.assign(x=frame.x * 2))
    table = json.loads(result.attachments[0].content)
    assert table["shape"] == [100_000, 2] and table["columns"] == ["x", "word"] and "100000 rows" in result.data
    assert table["rows"][-1] == ["49999.5", "<b>"] and table["index"][4:7] == ["4", "...", "99995"]

    result = py("""
import matplotlib.pyplot as plt
from PIL import Image
plt.figure(figsize=(1, 1)).text(0, 0, "a"); plt.show()
display(Image.new("RGB", (3, 2), "red"))
plt.figure(figsize=(1, 1)).text(0, 0, "b")
1 / 0
""")
    pictures = [Image.open(io.BytesIO(each.content)) for each in result.attachments]
    assert len(pictures) == 3 and pictures[1].getpixel((0, 0)) == (255, 0, 0) and "Warning" not in result.stderr
    assert py("1").attachments == []


def test_large_values_pass_the_request_limit_on_each_transport(device):
    content = bytes(range(256)) * 40_000
    result = device.python("back = sent[::-1]", push={"sent": content}, pull="back", interpreter=sys.executable)
    assert result.values == {"back": content[::-1]}


def test_a_value_that_cannot_travel_is_named_and_the_others_arrive(py):
    with pytest.raises(snb.InvalidInput, match=r"where cannot be sent: the type pathlib\S*Path is not supported"):
        py("1", push={"where": [Path()]})
    with pytest.raises(snb.InvalidInput, match="'a b' cannot be pushed"):
        py("1", push={"a b": 1})
    with pytest.raises(snb.InvalidInput, match="values by name"):
        py("1", push=pd.DataFrame({"a": [1]}))
    assert "not a variable's name" in py("ran = 1", pull=["a.b"]).error
    result = py("class Model: pass\nmodel, score = Model(), 0.5", pull=["model", "score", "ran"])
    assert "the type Model is not supported" in result.error and "ran cannot be pulled" in result.error
    assert not result.ok and result.values == {"score": 0.5}


def test_a_fleet_s_pull_is_a_dict_by_device_or_one_frame(hub):
    code = "import os; name = os.path.basename(os.getcwd()); assert name != 'poller'; size = len(big); back = frame"
    push = {"big": bytes(1_000_000), "frame": pd.DataFrame({"device": ["own"], "x": [1]})}
    options = {"push": push, "pull": ["name", "size", "back"], "interpreter": sys.executable}
    results = hub.fleet("bench-0,bench-1").python(code, batch=1, **options)
    assert results.values["name"] == {"bench-0": "bench-0", "bench-1": "bench-1"}
    assert set(results.values["size"].values()) == {1_000_000}
    assert results.values["back"].to_dict("list") == {
        "device": ["bench-0", "bench-1"],
        "data_device": ["own", "own"],
        "x": [1, 1],
    }
    assert [result.device for result in results.values()] == ["bench-0", "bench-1"]


def test_a_million_rows_go_there_and_back(py):
    frame = measurements(1_000_000)
    pd.testing.assert_frame_equal(
        py("", push={"frame": frame}, pull=["frame"]).values["frame"], frame, check_exact=True
    )
