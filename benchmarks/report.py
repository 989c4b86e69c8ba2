"""Rows as a Markdown table and a chart."""

from collections.abc import Sequence
from pathlib import Path

from benchmarks.harness import US, Row

TABLE_HEAD = "| Work | snippbot-nb | Peers (ms) | Target | Met |\n|---|---|---|---|---|"


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 or value == int(value) else f"{value:.3g}"


def table_line(row: Row) -> str:
    def spread(name: str) -> str:
        return " ({}–{})".format(*map(number, row.quartiles[name])) if name in row.quartiles else ""

    peers = sorted((name for name in row.medians if name != US), key=row.medians.__getitem__)
    target = ""
    if row.at_most is not None:
        target = f"≤ {row.at_most:g} × {row.peer}" if row.peer else f"≤ {number(row.at_most)} {row.unit}"
    verdict = {None: "", True: "yes", False: "**no**"}[row.met]
    cells = [
        row.title,
        f"{number(row.medians[US])} {row.unit}{spread(US)}",
        ", ".join(f"{name} {number(row.medians[name])}{spread(name)}" for name in peers),
        target,
        ": ".join(filter(None, [verdict, f"{row.score:.2f} ×" if row.peer else ""])),
    ]
    return f"| {' | '.join(cells)} |"


def draw_chart(rows: Sequence[Row], path: Path) -> None:
    """One small bar chart for each row that has peers."""
    from matplotlib.figure import Figure

    rows = [row for row in rows if len(row.medians) > 1 and row.peer]
    if not rows:
        return
    lines = (len(rows) + 1) // 2
    figure = Figure(figsize=(11, 1.9 * lines), layout="constrained")
    for position, row in enumerate(rows, 1):
        axes = figure.add_subplot(lines, 2, position)
        names = sorted(row.medians, key=row.medians.__getitem__, reverse=True)
        values = [row.medians[name] for name in names]
        bars = axes.barh(names, values, color=["#1976d2" if name == US else "#b0bec5" for name in names])
        axes.bar_label(bars, [f" {number(value)} ms" for value in values], fontsize=9)
        axes.set_title(row.title.replace("`", ""), loc="left", fontsize=10, fontweight="bold")
        axes.set(xlim=(0, max(values) * 1.22), xticks=[], frame_on=False)
        axes.tick_params(length=0, labelsize=9)
    figure.savefig(path, dpi=90)
