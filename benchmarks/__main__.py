"""Runs suites, prints their table, and saves it with a chart."""

import dataclasses
import importlib
import json
import pkgutil
import sys
import traceback
from contextlib import ExitStack
from pathlib import Path

import click

from benchmarks import report, suites
from benchmarks.harness import Bench, Row

SUITES = [module.name for module in pkgutil.iter_modules(suites.__path__) if not module.name.startswith("_")]


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(SUITES))
@click.option("--quick", is_flag=True, help="Only check that the suites run.")
@click.option("--out", type=Path, default="build/bench", show_default=True, help="The folder for results.")
def main(names: tuple[str, ...], quick: bool, out: Path) -> None:
    """Run these suites, or all. The table and chart also hold the last results of suites that were not run."""
    out.mkdir(parents=True, exist_ok=True)
    failed = [name for name in names or SUITES if not run_suite(name, out, quick=quick)]
    saved = {file.stem: [Row(**row) for row in json.loads(file.read_text())] for file in sorted(out.glob("*.json"))}
    tables = [
        "\n".join([f"### {name}\n", report.TABLE_HEAD, *map(report.table_line, rows)]) for name, rows in saved.items()
    ]
    (out / "results.md").write_text("\n\n".join(tables) + "\n")
    report.draw_chart([row for rows in saved.values() for row in rows], out / "chart.png")
    click.echo(f"\nThe table and chart are in {out}.")
    sys.exit(f"These suites failed: {', '.join(failed)}" if failed else 0)


def run_suite(name: str, out: Path, *, quick: bool) -> bool:
    rows: list[Row] = []

    def on_row(row: Row) -> None:
        rows.append(row)
        click.echo(report.table_line(row))

    click.echo(f"\n### {name}\n\n{report.TABLE_HEAD}")
    try:
        with ExitStack() as stack:
            importlib.import_module(f"{suites.__name__}.{name}").run(Bench(stack, on_row, quick=quick))
    except Exception:
        traceback.print_exc()
        return False
    if not quick:
        (out / f"{name}.json").write_text(json.dumps(list(map(dataclasses.asdict, rows))))
    return True


if __name__ == "__main__":
    main()
