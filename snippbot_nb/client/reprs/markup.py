"""Pieces of HTML. Styles are inline and use no theme variable, since an untrusted notebook keeps nothing else."""

import html
import re
from collections.abc import Iterable, Sequence

from snippbot_nb.client.reprs.screen import Line, clean

# Each reads well on a light page and on a dark one.
COLOURS = {"good": "#2e9e5b", "bad": "#e5484d", "held": "#c98a04", "busy": "#3b8eea", "idle": "#8b8f98"}
FAINT = "rgba(128,128,128,0.09)"
RULE = "rgba(128,128,128,0.25)"
CODE = (
    "margin:0;background-color:transparent;font-size:13px;line-height:1.4;white-space:pre-wrap;overflow-wrap:break-word"
)
_ANSI_COLOURS = ["#8b8f98", "#e5484d", "#2e9e5b", "#c98a04", "#3b8eea", "#bc5fd3", "#1a9fb0", "#8b8f98"]
_COLOUR_CODE = re.compile(r"\x1b\[([0-9;]*)m")
_MOST_COLOUR_CHANGES = 4000


def text(value: object) -> str:
    return html.escape(clean(str(value), colour=False))


def page(*parts: str) -> str:
    # Without the classes, Jupyter would typeset whatever lies between two dollar signs.
    style = "font-size:13px;line-height:1.5;max-width:100%"
    return f'<div class="snb tex2jax_ignore mathjax_ignore" style="{style}">{"".join(parts)}</div>'


def row(*parts: str, style: str = "margin:2px 0") -> str:
    return f'<div style="{style}">{" &nbsp;".join(filter(None, parts))}</div>'


def strong(value: object) -> str:
    return f'<span style="font-weight:600">{text(value)}</span>'


def muted(value: object) -> str:
    return f'<span style="opacity:0.65">{text(value)}</span>' if value else ""


def toned(tone: str, value: object) -> str:
    return f'<span style="color:{COLOURS[tone]}">{text(value)}</span>'


def dot(tone: str) -> str:
    return toned(tone, "●")


def chips(values: Iterable[str]) -> str:
    style = f"display:inline-block;padding:0 7px;margin:1px 0;border-radius:9px;background-color:{RULE};font-size:12px"
    return " ".join(f'<span style="{style}">{text(value)}</span>' for value in values)


def code(value: str, *, to_copy: bool = False) -> str:
    style = f"{CODE};padding:6px 10px;border-radius:4px;background-color:{FAINT}{';user-select:all' * to_copy}"
    return f'<pre style="{style}">{text(value)}</pre>'


def bar(shares: Iterable[tuple[str, float]]) -> str:
    """A progress bar from tones and their fractions."""
    part = '<span style="float:left;height:6px;width:{:.1f}px;background-color:{}"></span>'
    parts = "".join(part.format(int(share * 1200) / 10, COLOURS[tone]) for tone, share in shares if share)
    style = f"display:inline-block;width:120px;height:6px;margin-bottom:1px;border-radius:3px;background-color:{RULE}"
    return f'<span style="{style};overflow:hidden">{parts}</span>'


def table(columns: Sequence[str], rows: Iterable[Sequence[str]], right: Iterable[int] = ()) -> str:
    """Column names are text, and cells are HTML. `right` numbers the columns to align on that side."""
    right = set(right)

    def cells(tag: str, values: Iterable[str]) -> str:
        style = "padding:3px 10px;white-space:nowrap;text-align:"
        return "".join(
            f'<{tag} style="{style}{"right" if number in right else "left"}">{value}</{tag}>'
            for number, value in enumerate(values)
        )

    head = f"<thead><tr>{cells('th', map(text, columns))}</tr></thead>" if columns else ""
    body = "".join(f"<tr>{cells('td', values)}</tr>" for values in rows)
    return f'<div style="overflow-x:auto"><table style="margin:4px 0">{head}<tbody>{body}</tbody></table></div>'


def terminal(lines: Sequence[Line]) -> str:
    """Output in its colours, with stderr tinted."""
    pen, drawn = _Pen(), []
    for line in lines:
        parts = _COLOUR_CODE.split(line.text)
        spans = pen.write(parts[0])
        for codes, words in zip(parts[1::2], parts[2::2], strict=True):
            pen.change([int(number or 0) for number in codes.split(";")])
            spans += pen.write(words)
        drawn.append(f'<span style="background-color:rgba(229,72,77,0.13)">{spans}</span>' if line.stderr else spans)
    return "\n".join(drawn)


class _Pen:
    def __init__(self) -> None:
        self._style: dict[str, str] = {}
        self._spans_left = _MOST_COLOUR_CHANGES

    def write(self, words: str) -> str:
        if not words or not self._style or not self._spans_left:
            return html.escape(words, quote=False)
        self._spans_left -= 1
        style = ";".join(f"{name}:{value}" for name, value in self._style.items())
        return f'<span style="{style}">{html.escape(words, quote=False)}</span>'

    def change(self, codes: list[int]) -> None:
        while codes:
            match codes:
                case [(38 | 48) as ground, 5, number, *codes]:
                    self._set(ground == 38, "color", _palette(number))
                case [(38 | 48) as ground, 2, red, green, blue, *codes]:
                    self._set(ground == 38, "color", f"rgb({red % 256},{green % 256},{blue % 256})")
                case [0, *codes]:
                    self._style.clear()
                case [(22 | 24 | 39) as undo, *codes]:
                    self._style.pop({22: "font-weight", 24: "text-decoration", 39: "color"}[undo], None)
                case [number, *codes]:
                    self._set(number == 1, "font-weight", "bold")
                    self._set(number == 4, "text-decoration", "underline")
                    self._set(30 <= number <= 37 or 90 <= number <= 97, "color", _ANSI_COLOURS[number % 10 % 8])

    def _set(self, wanted: bool, name: str, value: str) -> None:
        if wanted:
            self._style[name] = value


def _palette(number: int) -> str:
    if 16 <= number < 232:
        levels = [(number - 16) // step % 6 for step in (36, 6, 1)]
        return f"rgb({','.join(str(level and 55 + 40 * level) for level in levels)})"
    return _ANSI_COLOURS[number % 8 if number < 16 else 0]
