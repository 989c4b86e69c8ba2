"""A board, drawn as HTML and as plain text."""

from collections.abc import Iterator

from snippbot_nb.client.reprs import markup
from snippbot_nb.client.reprs.board import FINAL, LIVE, Block, Board, Room, Tone
from snippbot_nb.client.reprs.values import Value, values_of

_SHORT_LINE = 100
_SCROLLS_PAST_LINES = 40
_BAR_ORDER: tuple[Tone, ...] = ("good", "bad", "held")


class Drawing:
    """What fits in `room`. Data and pictures appear once it is `final`."""

    def __init__(self, board: Board, *, final: bool, room: Room | None = None) -> None:
        self.board = board
        self.fleet = len(board.jobs) > 1
        self.values: list[Value] = values_of(board.results(), fleet=self.fleet) if final else []
        self.blocks, self.left_out = board.blocks(room or (FINAL if final else LIVE))
        if self.values and self.fleet:  # the table already names those with nothing else to say
            self.blocks = [each for each in self.blocks if each.lines or each.stage.note or each.stage.tone != "good"]

    def bundle(self) -> dict[str, str]:
        return {"text/html": self.html(), "text/plain": self.text()}

    def html(self) -> str:
        parts = [self._headline_html()] if self.fleet else []
        side_by_side = self.fleet and all(map(_is_short, self.blocks))
        name_width = min(24, max((len(block.who) for block in self.blocks), default=0))
        parts += [_short_html(block, name_width) if side_by_side else _block_html(block) for block in self.blocks]
        if self.left_out:
            parts.append(markup.row(markup.muted(self.omission)))
        return markup.page(*parts, *(value.html() for value in self.values))

    def text(self) -> str:
        return "\n".join(self.lines())

    def lines(self) -> Iterator[str]:
        if self.fleet:
            yield self.board.headline()
        for block in self.blocks:
            yield heading(block)
            yield from filter(None, [block.omission])
            yield from (line.text for line in block.lines)
            yield from filter(None, [_note(block)])
        yield from filter(None, [self.omission])
        yield from (value.text() for value in self.values)

    @property
    def omission(self) -> str:
        return f"… and {self.left_out:,} more device{'s' * (self.left_out > 1)}" if self.left_out else ""

    def _headline_html(self) -> str:
        tones, count = self.board.tones(), len(self.board.jobs)
        what, _, progress = self.board.headline().partition(" · ")
        shares = [(tone, tones[tone] / count) for tone in _BAR_ORDER]
        tally = f'<span style="display:inline-block">{markup.bar(shares)} &nbsp;{markup.muted(progress)}</span>'
        return markup.row(markup.strong(what), tally, style="margin:2px 0 6px 0")


def heading(block: Block) -> str:
    return f"── {block.who} · {block.status}"


def _note(block: Block) -> str:
    """A timeout's reason is also the last line of its stderr."""
    return "" if block.lines and block.lines[-1].text == block.stage.note else block.stage.note


def _is_short(block: Block) -> bool:
    return len(block.lines) + block.earlier_lines <= 1 and all(len(line.text) <= _SHORT_LINE for line in block.lines)


def _status_html(block: Block) -> str:
    tone = block.stage.tone
    return markup.toned(tone, block.status) if tone in ("bad", "held") else markup.muted(block.status)


def _framed(block: Block, content: str) -> str:
    edge = f"border-left:3px solid {markup.COLOURS[block.stage.tone]}"
    if note := _note(block):
        content += markup.row(markup.text(note), style="clear:both;opacity:0.8")
    style = f"margin:0 0 6px 0;padding:1px 0 1px 10px;overflow:hidden;{edge}"
    return f'<div class="snb-block" style="{style}">{content}</div>'


def _header(block: Block, *middle: str, name_width: int = 0) -> str:
    name = f'<span style="display:inline-block;min-width:{name_width * 0.62:.1f}em">{markup.strong(block.who)}</span>'
    status = f'<span style="float:right;margin-left:12px">{_status_html(block)}</span>'
    return f"<div>{' &nbsp; '.join([name, *middle])}{status}</div>"


def _short_html(block: Block, name_width: int) -> str:
    output = f'<code style="{markup.CODE};padding:0">{markup.terminal(block.lines)}</code>'
    return _framed(block, _header(block, output, name_width=name_width))


def _block_html(block: Block) -> str:
    content = _header(block)
    if block.omission:
        content += markup.row(markup.muted(block.omission), style="clear:both")
    if block.lines:
        # A browser drops one newline after <pre>, which must not be the output's own.
        output = f'<pre style="{markup.CODE};clear:both;padding:2px 0">\n{markup.terminal(block.lines)}\n</pre>'
        if len(block.lines) > _SCROLLS_PAST_LINES:  # the reversed column opens scrolled to its end
            style = "clear:both;max-height:480px;overflow-y:auto;display:flex;flex-direction:column-reverse"
            output = f'<div style="{style}"><div>{output}</div></div>'
        content += output
    return _framed(block, content)
