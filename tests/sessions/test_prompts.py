import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from snippbot_agent.jobs.masking import Mask

SECRET = "s3cret 'pass$"
ASK = "import getpass, sys; print(sys.stdout.isatty(), len(getpass.getpass('Password: ')), input('Name: ').upper())"


@pytest.mark.parametrize("in_session", [False, True])
@pytest.mark.parametrize("command", ["shell", "python"])
def test_a_program_on_a_terminal_is_answered_and_nothing_is_echoed(pi, session, command, in_session):
    arguments = (
        {"script": f'{sys.executable} -c "{ASK}"'}
        if command == "shell"
        else {"code": ASK, "interpreter": sys.executable}
    )
    for _ in range(1 + in_session):  # a session takes a new terminal for each cell
        job = pi.start(command, pty=True, session=session if in_session else None, **arguments)
        stream, shown = job.stream(), ""
        for prompt, answer in (("Password: ", "hunter2\n"), ("Name: ", "ada\n")):
            while not shown.endswith(prompt):
                shown += next(stream)
            job.send(answer)
        assert job.wait(60).stdout == "Password: \nName: True 7 ADA\n"


def test_a_terminal_ends_with_its_cell(sh):
    assert sh("sleep 60 & echo seen >/dev/tty", pty=True).stdout == "seen\n"
    assert "pty=True" in sh("read x </dev/tty").error
    assert sh("cat; stty size </dev/tty", pty=True, stdin=b"piped ").stdout == "piped 40 120\n"


def test_without_a_terminal_the_hint_names_pty(pi):
    assert "pty=True" in pi.shell("read x </dev/tty", check=False).error
    assert pi.shell("echo no answer on /dev/ttyUSB0 >&2; exit 3", check=False).error == ""


def test_a_job_on_a_terminal_can_be_interrupted(pi):
    job = pi.start("shell", script="echo ready; cat", pty=True)
    next(job.stream())
    job.send("\x03")
    assert job.wait(60, check=False).exit_code == 130
    assert pi.shell("cat", pty=True, timeout=0.2, check=False).status == "timeout"


@pytest.mark.parametrize("options", [{}, {"pty": True}, {"session": "test"}, {"session": "test", "pty": True}])
def test_a_secret_reaches_its_job_and_is_masked(pi, session, options):
    script = 'echo ${#PW}; printf %s "${PW:0:4}"; sleep 0.05; printf "%s\\n" "${PW:4}"; printenv PW >&2'
    result = pi.shell(script, secrets={"PW": SECRET}, **options)
    assert result.stdout + result.stderr == f"{len(SECRET)}\n********\n********\n"


def test_a_secret_lingers_in_no_shell_session_and_no_file(hub, sh):
    sh("set -o history")
    sh("sleep 60", secrets={"PW": SECRET}, timeout=0.1)
    sh("set -x", secrets={"PW": SECRET})
    dump = sh("set +x; set; env; history; cat /proc/$$/environ", secrets={"OTHER": "xyzzy"})
    assert "s3cret" not in dump.stdout + dump.stderr and "OTHER=********" in dump.stdout
    for folder in (hub.home.folder, hub.agents["bench-0"].paths.folder):
        assert not [file for file in folder.rglob("*") if file.is_file() and b"s3cret" in read_if_there(file)]


@pytest.mark.parametrize("secret", [SECRET, "s3cret'\"", "s3cret\\é", "s3cret\nsecond line"])
def test_a_secret_is_masked_where_a_program_has_quoted_it(pi, secret):
    secrets = {"PW": secret}
    code = "import json, os; pw = os.environ['PW']; print([pw], [pw + '\"'], json.dumps(pw)); {}[pw]"
    for result in [
        pi.shell('set -x; : "$PW"', secrets=secrets),
        pi.shell('echo "$PW"', secrets=secrets, pty=True),
        pi.python(code, secrets=secrets, check=False),
    ]:
        said = result.stdout + result.stderr + result.error
        assert "********" in said and "s3cret" not in said


def test_tracing_shows_the_cell_and_not_the_values_that_it_was_given(sh):
    sh("set -x")
    traced = sh("echo traced", env={"KEY": "private"}, secrets={"PW": "it's quoted"}, cwd="/")
    assert traced.stderr == "++ echo traced\n"
    assert sh("set +x").stderr == "++ set +x\n"
    assert sh("echo quiet").stderr == ""


def read_if_there(file):
    try:
        return file.read_bytes()
    except FileNotFoundError:
        return b""


def test_a_secret_lingers_in_no_python_session(py):
    result = py("import os; raise ValueError(os.environ['PW'])", secrets={"PW": SECRET})
    assert result.error == "ValueError: ********" and "s3cret" not in result.stderr
    assert py("'PW' in os.environ, os.system('printenv PW') != 0").stdout == "(False, True)\n"


@given(st.lists(st.text("ab", min_size=1, max_size=4), max_size=3), st.lists(st.text("abc", max_size=5)))
def test_masking_does_not_depend_on_where_the_output_is_cut(secrets, chunks):
    def masked(parts):
        mask = Mask(secrets)
        return b"".join([*(mask.feed(part.encode()) for part in parts), mask.finish()]).decode()

    assert masked(chunks) == masked(["".join(chunks)])
    assert not any(secret in masked(chunks) for secret in secrets)
    assert secrets or masked(chunks) == "".join(chunks)
