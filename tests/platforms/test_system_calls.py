"""What can be checked of other systems' code from any system."""

import ast
import codecs
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from snippbot_agent.support import windows_scripts
from snippbot_agent.support.windows_scripts import script_command

STEM = Path("scratch/job")


def public_names(module):
    names = set()
    for node in ast.parse(Path(windows_scripts.__file__).with_name(module).read_text()).body:
        match node:
            case ast.FunctionDef(name=name) | ast.AsyncFunctionDef(name=name) | ast.ClassDef(name=name):
                names.add(name)
            case ast.Assign(targets=[ast.Name(id=name)]) | ast.AnnAssign(target=ast.Name(id=name)):
                names.add(name)
            case ast.ImportFrom():
                names |= {alias.name for alias in node.names if alias.asname == alias.name}
    return {name for name in names if not name.startswith("_")}


def test_windows_offers_every_name_that_posix_does():
    assert "PipeReader" in public_names("posix.py")
    assert public_names("windows.py") == public_names("posix.py")


def test_powershell_gets_a_file_that_it_reads_as_utf_8():
    argv, file, content = script_command("\ufeff'é'\r\n", Path("O'Neil’s/job"), login=False)
    assert (Path(argv[0]).stem, file.suffix) == ("powershell", ".ps1")
    assert content.startswith(codecs.BOM_UTF8 + "'é'\n".encode())
    assert "& 'O''Neil’’s/job.ps1';" in argv[-1]
    assert "-NoProfile" in argv and "-NoProfile" not in script_command("", STEM, login=True)[0]


@pytest.mark.parametrize("first_line", ["#!cmd", "\n  #! CMD.exe ", r"#!C:\Windows\System32\cmd.exe"])
def test_cmd_gets_a_batch_file_with_its_line_ends(first_line):
    argv, file, content = script_command(f"{first_line}\necho a\r\necho b", STEM, login=False)
    assert argv[-1] == str(file) and file.suffix == ".cmd"
    assert content.split(b"\r\n")[1:] == [b"echo a", b"echo b", b""]


@pytest.mark.parametrize(
    ("first_line", "command"),
    [
        ("#!/usr/bin/env no-such-tool -u", ["no-such-tool", "-u"]),
        ("#!/usr/bin/env -S no-such-tool -a -b", ["no-such-tool", "-a", "-b"]),
        ("#!/opt/bin/no-such-tool", ["no-such-tool"]),
        (r'#!"C:\Program Files\Git\bin\bash.exe" -e', [r"C:\Program Files\Git\bin\bash.exe", "-e"]),
    ],
)
def test_the_first_line_names_the_interpreter(first_line, command):
    assert script_command(f"{first_line}\r\nx", STEM, login=False) == (
        [*command, str(STEM)],
        STEM,
        f"{first_line}\nx".encode(),
    )


@given(
    st.text(st.characters(codec="utf-8", exclude_characters="\r\ufeff")), st.sampled_from(["", "#!cmd\n", "#!pwsh\n"])
)
def test_a_script_goes_in_the_file_and_never_on_the_command_line(body, first_line):
    argv, _, content = script_command(f"{first_line}x{body}", STEM, login=False)
    assert argv == script_command(first_line, STEM, login=False)[0]
    assert f"x{body}" in content.decode().replace("\r\n", "\n")
