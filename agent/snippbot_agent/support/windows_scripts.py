"""How a script is run on Windows. It calls nothing of the system's, so it is tested on every system."""

import os
import re
import shutil
from pathlib import Path, PureWindowsPath

# Each job has a console of its own. Set to UTF-8, it gives text that needs no guess at a code page.
_CMD_SETUP = "@echo off & chcp 65001 >nul"
_POWERSHELL_SETUP = (
    "$OutputEncoding = [Console]::OutputEncoding = [Console]::InputEncoding = [Text.UTF8Encoding]::new(); "
    "$ProgressPreference = 'SilentlyContinue'"
)
# Left alone, PowerShell reports success for a script whose last command failed.
_POWERSHELL_EXIT = "if (-not $?) { if ($LASTEXITCODE) { exit $LASTEXITCODE }; exit 1 }"
_FIRST_LINE = re.compile(r'\s*#![ \t]*(?:\S*/env[ \t]+(?:-S[ \t]+)?)?(?:"([^"\n]+)"|(\S+))([^\n]*)')


def script_command(script: str, stem: Path, *, login: bool) -> tuple[list[str], Path, bytes]:
    """The command line that runs `script`, the file that it reads, and what that file must hold."""
    script = script.removeprefix("\ufeff").replace("\r\n", "\n")
    program, arguments, body = "powershell", list[str](), script
    if named := _FIRST_LINE.match(script):
        program, arguments, body = named[1] or named[2], named[3].split(), script[named.end() :]
    if program.startswith("/"):  # /bin/bash means the bash on PATH
        program = program.rpartition("/")[2]
    kind = PureWindowsPath(program).stem.lower()

    if kind == "cmd":
        file = stem.with_name(f"{stem.name}.cmd")
        content = f"{_CMD_SETUP}{body}\n".replace("\n", "\r\n").encode()
        # cmd strips the quotes from a command that starts with one; the @ prevents that.
        return [os.environ.get("COMSPEC", program), "/d", *arguments, "/c", "@", str(file)], file, content

    program = shutil.which(program) or program
    if kind in ("powershell", "pwsh"):
        file = stem.with_name(f"{stem.name}.ps1")
        quoted = re.sub("['\u2018-\u201b]", r"\g<0>\g<0>", str(file))  # curly quotes end a string too
        options = ["-NoLogo", "-NonInteractive", "-ExecutionPolicy", "Bypass", *([] if login else ["-NoProfile"])]
        call = f"{_POWERSHELL_SETUP}; & '{quoted}'; {_POWERSHELL_EXIT}"
        # Without the byte order mark, Windows PowerShell reads the file in the local code page.
        content = f"{script}\n\n{_POWERSHELL_EXIT}\n".encode("utf-8-sig")
        return [program, *options, *arguments, "-Command", call], file, content
    return [program, *arguments, str(stem)], stem, script.encode()
