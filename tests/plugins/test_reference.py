import runpy
from pathlib import Path

WRITER = Path(__file__).parents[2] / "docs" / "write_commands.py"


def test_the_reference_page_is_up_to_date():
    writer = runpy.run_path(str(WRITER))
    stale = writer["PAGE"].read_text(encoding="utf-8") != writer["page"]()
    assert not stale, "docs/commands.md is stale. Run: python docs/write_commands.py"
