"""A dashboard as a PNG, for a saved notebook."""

import io
import math
from datetime import datetime

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from snippbot_nb.widgets.dashboard_grid import Grid, colour_of, label_of

# In pixels, at twice the size at which it is shown.
_WIDTH, _CHART_HEIGHT, _LINE, _MARGIN, _AXIS = 1800, 360, 36, 24, 110
_INK, _FAINT, _RULE = "#222222", "#707070", "#e6e6e6"
_MOST_NAMES = 24
_Box = tuple[int, int, int, int]


def picture(grid: Grid) -> bytes:
    columns = min(2, len(grid.figures))
    charts_height = math.ceil(len(grid.figures) / columns) * _CHART_HEIGHT
    image = Image.new("RGB", (_WIDTH, charts_height + (_MOST_NAMES + 3) * _LINE), "white")
    draw = ImageDraw.Draw(image)
    draw.font = ImageFont.load_default(22)
    for place, figure in enumerate(grid.figures):
        left, top = place % columns * _WIDTH // columns, place // columns * _CHART_HEIGHT
        title, unit = label_of(figure)
        draw.text((left + _MARGIN, top + _MARGIN), f"{title}, {unit}" if unit else title, _INK)
        box = (left + _AXIS, top + 2 * _LINE, left + _WIDTH // columns - _MARGIN, top + _CHART_HEIGHT - _LINE)
        _chart(draw, box, grid, grid.values[place], unit)
    bottom = _legend(draw, grid, charts_height + _MARGIN // 2)
    image.crop((0, 0, _WIDTH, bottom)).quantize(method=Image.Quantize.FASTOCTREE).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def _chart(draw: ImageDraw.ImageDraw, box: _Box, grid: Grid, values: NDArray[np.float64], unit: str) -> None:
    left, top, right, bottom = box
    ticks = [0.0, 25, 50, 75, 100] if unit == "%" else _ticks(values[np.abs(values) < 1e300])
    for tick in ticks:
        y = np.interp(tick, (ticks[0], ticks[-1]), (bottom, top))
        draw.line([(left, y), (right, y)], _RULE, 2)
        draw.text((left - 12, y), _short(tick), _FAINT, anchor="rm")
    for slot, x, anchor in ((grid.first_slot, left, "la"), (grid.last_slot, right, "ra")):
        when = datetime.fromtimestamp(slot * grid.step_s).astimezone()
        draw.text((x, bottom + 8), f"{when:%Y-%m-%d %H:%M:%S %Z}", _FAINT, anchor=anchor)
    xs = np.linspace(left, right, grid.slots)
    for place, series in enumerate(values):
        colour = colour_of(place)
        slots = np.flatnonzero(np.isfinite(series))
        points = np.column_stack([xs[slots], np.interp(series[slots], (ticks[0], ticks[-1]), (bottom, top))])
        spacing = np.diff(slots)
        for run in np.split(points, np.flatnonzero(spacing > 3 * np.median(spacing)) + 1 if len(spacing) else []):
            if len(run) == 1:
                draw.circle(tuple(run[0]), 3, colour)
            elif len(run):
                draw.line(run.ravel().tolist(), colour, 3 if len(values) <= 10 else 1)


def _ticks(values: NDArray[np.float64]) -> list[float]:
    low, high = (float(values.min()), float(values.max())) if len(values) else (0, 1)
    span = max(high - low, abs(high) * 1e-6, 1e-300) if high > low else abs(high) or 1
    magnitude = 10.0 ** math.floor(math.log10(span / 4))
    step = next(factor * magnitude for factor in (1, 2, 5, 10, 20) if factor * magnitude >= span / 4)
    first = math.floor(low / step)
    return [number * step for number in range(first, max(math.ceil(high / step), first + 1) + 1)]


def _short(value: float) -> str:
    for size, prefix in ((1e12, "T"), (1e9, "G"), (1e6, "M"), (1e4, "k")):
        if abs(value) >= size:
            return f"{value / (1e3 if prefix == 'k' else size):.5g}{prefix}"
    return f"{value:.6g}"


def _legend(draw: ImageDraw.ImageDraw, grid: Grid, y: int) -> int:
    """Returns where it ends."""
    x = _MARGIN
    for place, name in enumerate(grid.devices[: _MOST_NAMES + 1]):
        text = name if place < _MOST_NAMES else f"and {len(grid.devices) - place} more"
        width = round(draw.textlength(text)) + 2 * _MARGIN
        if x + width > _WIDTH:
            x, y = _MARGIN, y + _LINE
        if place < _MOST_NAMES:
            draw.circle((x + 7, y + _LINE // 2), 7, colour_of(place))
        draw.text((x + 22, y + _LINE // 2), text, _INK, anchor="lm")
        x += width
    return y + _LINE + _MARGIN // 2
