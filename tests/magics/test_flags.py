import shlex
import subprocess
import sys
from typing import Annotated, Any, Literal

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec import Meta

from snippbot_agent.protocol.contract import SECRET, Contract, describe
from snippbot_nb import InvalidInput
from snippbot_nb.magics.flags import arguments, describe_command
from snippbot_nb.magics.words import split


class Probe(Contract, name="probe", body="text"):
    """Take a reading."""

    path: Annotated[str, Meta(description="The port.")]
    text: str = ""
    baud_rate: int = 9600
    gain: float | None = 1.0
    parity: Literal["none", "even"] = "none"
    echo: bool = True
    pins: list[int] = []
    globs: list[str] = []
    env: dict[str, str | int] = {}
    extra: Any = None
    timeout: float = 1
    pin: Annotated[int, SECRET] = 0


def parse(line, body=None, **variables):
    return arguments(describe(Probe), split(line, variables), body)


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("--baud-rate 115_200", {"baud_rate": 115200}),
        ("--Baud_Rate=0x10", {"baud_rate": 16}),
        ("--gain -2.5", {"gain": -2.5}),
        ("--gain None", {"gain": None}),
        ("--parity EVEN", {"parity": "even"}),
        ("--no-echo", {"echo": False}),
        ("--echo=no", {"echo": False}),
        ("--pins 1,2 --pins 3 --pins [4]", {"pins": [1, 2, 3, 4]}),
        ("--globs a,b --globs '[ab]*'", {"globs": ["a,b", "[ab]*"]}),
        ("--env A=007 --env B='x = y' --env C=", {"env": {"A": "007", "B": "x = y", "C": ""}}),
        ("""--env '{"A": 1}' --extra [1,null]""", {"env": {"A": 1}, "extra": [1, None]}),
        ("--arg timeout=3", {"timeout": 3.0}),
        ("--text a#b  # a comment, isn't it", {"text": "a#b"}),
        (r"--text C:\Users\me\my\ files", {"text": r"C:\Users\me\my files"}),
        ("--text '--echo'", {"text": "--echo"}),
        ("--text '$n' --globs {n}", {"text": "$n", "globs": ["{n}"]}),
        (
            "--baud-rate $n --env A=$s --pins $n --text=$s",
            {"baud_rate": 7, "env": {"A": "a; b"}, "pins": [7], "text": "a; b"},
        ),
        ("""-- echo "it's $n" --echo # all of it""", {"text": """echo "it's $n" --echo # all of it"""}),
    ],
)
def test_flags_as_people_type_them(line, expected):
    assert parse(f"--path p {line}", n=7, s="a; b") == {"path": "p", **expected}


def test_words_without_a_flag_fill_the_body_then_what_is_required():
    assert parse("hello /dev/x") == {"text": "hello", "path": "/dev/x"}
    assert parse("/dev/x", body=" hello\n") == {"text": " hello\n", "path": "/dev/x"}


def test_a_lone_word_goes_to_a_required_argument_before_an_optional_body():
    assert parse("/dev/x") == {"path": "/dev/x"}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--path p --baud 9", "no flag --baud. Did you mean '--baud-rate'"),
        ("--path p --baud-rate fast", "--baud-rate takes a whole number, not 'fast'"),
        ("--path p --gain nan", "--gain takes a number"),
        ("--path p --parity odd", "one of even, none"),
        ("--path p --env A", "KEY=VALUE"),
        ("--path p --pin s3cret", r"--pin takes a whole number\.$"),
        ("--path --echo", "--path needs a value"),
        ("--path p --path q", "given twice"),
        ("--path p ls -l", "no place for '-l'"),
        ("--path $nope", "no Python variable 'nope'"),
        ("--path 'p", "quote is not closed"),
        ("--path p --arg speed=1", "no argument 'speed'"),
        ("--echo", "needs --path"),
    ],
)
def test_mistakes_are_named(line, message):
    with pytest.raises(InvalidInput, match=message):
        parse(line)


def test_help_comes_from_the_contract():
    lines = [" ".join(line.split()) for line in describe_command(describe(Probe)).splitlines()]
    assert {"--path TEXT The port. Required.", "--parity even|none Default: none.", "--no-echo"} <= set(lines)


@given(st.lists(st.text().filter(lambda word: word != "--")))
def test_quoted_words_come_back_whole(words):
    assert [word.text for word in split(shlex.join(words), {})] == words


@given(st.lists(st.sampled_from(["--pins", "--env", "--arg", "--gain", "--", *" ='\"\\$#,[{1a"])).map("".join))
def test_any_line_gives_arguments_or_a_clear_error(line):
    try:
        assert parse(f"--path p {line}", a=1)["path"] == "p"
    except InvalidInput as error:
        assert str(error)


def test_flags_and_the_terminal_view_need_no_ipython():
    code = "import sys; from snippbot_nb.magics import flags, terminal; print({'IPython', 'pandas'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
