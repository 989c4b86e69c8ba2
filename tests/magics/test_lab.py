"""The magics in real JupyterLab."""

import nbformat
import pytest

from harness.jupyter import expect

TEXT = "<script>window.ran = 1</script> costs $1 or $2"
CELLS = [
    "%load_ext snippbot_nb",
    f"%%remote --on bench-0\necho '{TEXT}'",
    "%%remote --on bench-0 --label stopped\necho begun; exec sleep 600",
    "after = 'ran'",
    "%%remote --on tag:local --bg --label behind\nseq 2; exec sleep 600",
    "%remote shell --on bench-1 -- seq 3000000",
    "%%remote --on bench-0 --bg --pty\nread -p 'Go on? ' answer; echo got $answer",
]


@pytest.fixture(scope="module")
def notebook(lab, hub):
    with lab.open(CELLS, hub=hub) as opened:
        opened.run(0)
        yield opened


def test_a_cell_runs_and_an_interrupt_stops_run_all(notebook, lab, hub):
    notebook.page.get_by_role("menuitem", name="Run", exact=True).click()
    notebook.page.locator(".lm-Menu [data-command='runmenu:run-all']").click()
    expect(notebook.output(1)).to_contain_text(TEXT)
    expect(notebook.output(2)).to_contain_text("begun")
    notebook.panel.locator("[data-command='notebook:interrupt-kernel']").click()
    expect(notebook.output(2)).to_contain_text("KeyboardInterrupt: The job was cancelled.")
    assert hub.job("stopped").wait(check=False).status == "cancelled"
    assert notebook.evaluate("print('after' in globals())") == "False\n"


def test_a_flood_leaves_its_ending_in_view(notebook):
    output = notebook.run(5).locator("pre")
    expect(output).to_contain_text("2999999\n3000000")
    overhang = "pre => pre.getBoundingClientRect().bottom - pre.closest('.snb-block').getBoundingClientRect().bottom"
    assert output.evaluate(overhang) <= 0


def test_a_background_job_is_cancelled_by_its_button_and_the_saved_notebook_shows_it(notebook, lab, hub):
    notebook.run(1)
    output = notebook.run(4)
    expect(output.locator("pre")).to_have_text(["1\n2", "1\n2"])
    output.get_by_role("button", name="Cancel").click()
    expect(output).to_contain_text("cancelled")
    expect(output.locator(".jupyter-widgets")).to_have_count(0)

    saved = notebook.save()
    assert hub.home.contact().token not in nbformat.writes(saved)
    saved.cells.append(nbformat.v4.new_markdown_cell("Changed by someone else, so no longer trusted."))
    with lab.open(saved, kernel=False) as reopened:
        assert not reopened.content().cells[1].metadata.get("trusted")
        expect(reopened.output(1).locator(".snb-block pre")).to_have_text(TEXT)
        expect(reopened.output(4).locator(".snb-block")).to_contain_text("bench-0, bench-1")
        expect(reopened.output(4).locator(".snb-block")).to_have_css("border-left-width", "3px")
    assert lab.page.evaluate("window.ran") is None
    assert lab.outside_requests == []


def test_a_background_job_is_answered_from_its_widget_after_a_reload(notebook):
    output = notebook.run(6)
    expect(output).to_contain_text("Go on?")
    notebook.reload()
    output.get_by_placeholder("Type an answer").press_sequentially("yes\n")
    expect(output).to_contain_text("got yes")
