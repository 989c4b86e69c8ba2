"""The magics in IPython's own terminal, and the terminal view down a pipe."""

import os
import re
import sys

import pexpect
import pytest

from harness.kernel import PATIENCE
from snippbot_nb.client.reprs import jobs_in
from snippbot_nb.magics.terminal import TerminalView

pytestmark = pytest.mark.xdist_group("magics")


@pytest.fixture(scope="module")
def ipython(hub):
    env = {**os.environ, "SNIPPBOT_NB_HOME": str(hub.home.folder), "TERM": "xterm", "PROMPT_TOOLKIT_NO_CPR": "1"}
    options = ["--simple-prompt", "--no-banner", "--HistoryManager.enabled=False", "--ext=snippbot_nb"]
    child = pexpect.spawn(
        sys.executable, ["-m", "IPython", *options], env=env, encoding="utf-8", timeout=PATIENCE, echo=False
    )
    prompt(child)
    yield child
    child.close(force=True)


def prompt(child):
    child.expect(r"In \[\d+\]: ")
    return child.before.replace("\r\n", "\n")


def test_a_cell_streams_and_an_interrupt_cancels_it(ipython, hub):
    ipython.send("%%remote --on bench-0 --label typed\nprintf 'one\\n'\nprintf 'two\\n'; exec sleep 600\n\n\n")
    ipython.expect_exact("one\r\ntwo\r\n")
    ipython.sendintr()
    assert prompt(ipython).strip() == "\x1b[31mKeyboardInterrupt\x1b[0m: The job was cancelled."
    assert hub.job("typed").wait(check=False).status == "cancelled"


def test_a_failure_is_short_and_a_device_cannot_drive_the_terminal(ipython):
    ipython.sendline(r"%remote shell --on bench-0 -- printf '\033]0;title\007\033[6n\033[1mbold'; exit 3")
    assert prompt(ipython).strip().splitlines() == [
        "\x1b[1mbold\x1b[0m",
        "\x1b[31mCommandFailed\x1b[0m: shell on bench-0 exited with 3.",
    ]


def test_a_fleet_is_redrawn_in_place_and_ends_folded_and_whole(ipython, gate):
    ipython.sendline(f"r = %remote shell --on tag:local -- echo begun; {gate.wait}; seq 2000")
    ipython.expect(r"0 of 2 done\S*\r\n── bench-0 · running[^\n]*\nbegun\S*\r\n── bench-1 · running[^\n]*\nbegun")
    gate.open()
    heading, *output, tally = prompt(ipython).rpartition("\x1b[J")[2].strip().splitlines()
    assert "bench-0, bench-1 · exit 0" in heading and tally == "shell on 2 devices · all succeeded"
    assert output == ["begun", *map(str, range(1, 2001))]


def show(target, script):
    view = TerminalView()
    view.finish(jobs_in(target.shell(script, check=False, progress=view)))


def test_one_device_reaches_a_pipe_byte_for_byte(pi, capfdbinary):
    show(pi, r"printf 'a\377\r\033]0;x\007'; echo oops >&2")
    assert capfdbinary.readouterr() == (b"a\xff\r\x1b]0;x\x07", b"oops\n")


def test_a_fleet_reaches_a_pipe_as_named_lines(hub, capfd):
    show(hub.fleet("bench-0,poller"), r"printf 'one\n1\r2'")
    out, err = capfd.readouterr()
    assert sorted(out.splitlines()) == ["bench-0 | 2", "bench-0 | one", "poller  | 2", "poller  | one"]
    assert re.fullmatch("shell on 2 devices · all succeeded\n", err)
