"""One real JupyterLab and one Chromium for the whole test session. A pytest plugin.

def test_it(lab, hub):
    with lab.open(["1 + 1"], hub=hub) as notebook:
        expect(notebook.run(0)).to_contain_text("2")
"""

import asyncio
import itertools
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from urllib.parse import urlsplit

import nbformat
import pytest
from playwright.sync_api import expect, sync_playwright

from harness import require_program, wait_until
from harness.kernel import PATIENCE, pointing_at

__all__ = ["Lab", "Notebook", "expect"]

QUIET_CHROMIUM = ["--disable-gpu", "--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
LAB_SETTINGS = {
    "apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
    # Every cell stays in the page, in view or not.
    "notebook-extension/tracker": {"windowingMode": "none", "scrollPastEnd": False},
    "docmanager-extension/plugin": {"autosave": False},
}
UNWANTED_EXTENSIONS = ["ipyparallel-labextension", "@jupyterlab/cell-toolbar-extension"]
PLAYWRIGHT_LOOP = pytest.StashKey()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Under `--dist loadgroup`, one worker gets every browser test, so one Chromium starts."""
    for item in items:
        if "chromium" in item.fixturenames:
            item.add_marker(pytest.mark.xdist_group("browser"))


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    """Playwright leaves its loop marked as running in this thread, which would break `asyncio.run` in other tests."""
    if loop := item.config.stash.get(PLAYWRIGHT_LOOP, None):
        asyncio._set_running_loop(loop if "chromium" in item.fixturenames else None)


@pytest.fixture(scope="session")
def chromium(isolated_from_the_user, pytestconfig):
    """A Playwright Browser that can reach 127.0.0.1 alone."""
    program = require_program("chromium", "chromium-browser", "google-chrome")
    expect.set_options(timeout=PATIENCE * 500)
    with sync_playwright() as playwright:
        loop = pytestconfig.stash[PLAYWRIGHT_LOOP] = asyncio.get_running_loop()
        browser = playwright.chromium.launch(executable_path=program, args=QUIET_CHROMIUM)
        yield browser
        asyncio._set_running_loop(loop)
        browser.close()


@pytest.fixture(scope="session")
def lab(chromium):
    with tempfile.TemporaryDirectory(prefix="snb-lab-") as folder, Lab(chromium, Path(folder)) as running:
        yield running


def record_outside_requests(page):
    """A list that gains each URL which the page asks of another host."""
    found = []

    def note(request):
        if urlsplit(request.url).hostname not in (None, "127.0.0.1"):
            found.append(request.url)

    page.on("request", note)
    page.on("websocket", note)
    return found


class Lab:
    """The server, and the one page in which notebooks open in turn."""

    def __init__(self, browser, folder, scale=1):
        self.root = folder / "notebooks"
        self.root.mkdir()
        self._numbers = itertools.count()
        self._server = self._start_server(folder)
        try:
            server = wait_until(lambda: self._announced(folder), PATIENCE, "JupyterLab")
            self.url, self.token = server["url"], server["token"]
            self.page = browser.new_page(viewport={"width": 1100, "height": 900}, device_scale_factor=scale)
            self.page.set_default_timeout(PATIENCE * 500)
            self.outside_requests = record_outside_requests(self.page)
            self.load_page()
        except BaseException:
            self.__exit__()
            raise

    def _start_server(self, folder):
        files = {f"settings/@jupyterlab/{name}.jupyterlab-settings": each for name, each in LAB_SETTINGS.items()}
        files["config/labconfig/page_config.json"] = {"disabledExtensions": dict.fromkeys(UNWANTED_EXTENSIONS, True)}
        for name, settings in files.items():
            path = folder / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(json.dumps(settings))
        places = {
            "JUPYTERLAB_SETTINGS_DIR": "settings",
            "JUPYTERLAB_WORKSPACES_DIR": "workspaces",
            "JUPYTER_RUNTIME_DIR": "runtime",
            "JUPYTER_DATA_DIR": "data",
            "JUPYTER_CONFIG_DIR": "config",
        }
        options = [
            *("--no-browser", "--allow-root", "--ip=127.0.0.1", "--port=0", "--expose-app-in-browser"),
            f"--ServerApp.root_dir={self.root}",
            "--ServerApp.jpserver_extensions=jupyter_lsp=False",
            "--ServerApp.jpserver_extensions=ipyparallel=False",
            "--LabApp.extension_manager=readonly",
            "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
        ]
        with open(folder / "lab.log", "wb") as log:
            return subprocess.Popen(
                [sys.executable, "-m", "jupyterlab", *options],
                env={**os.environ, **{name: str(folder / place) for name, place in places.items()}},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )

    def _announced(self, folder):
        assert self._server.poll() is None, (folder / "lab.log").read_text()
        # The page that opens the server is written after its description.
        if any(folder.glob("runtime/jpserver-*-open.html")):
            return json.loads(next(folder.glob("runtime/jpserver-*.json")).read_text())
        return None

    def load_page(self):
        """Each time in a new workspace: JupyterLab saves its layout late, and would bring closed notebooks back."""
        self.page.goto(f"{self.url}lab/workspaces/test-{next(self._numbers)}?token={self.token}")
        self.page.wait_for_function("() => window.jupyterapp")
        self.page.evaluate("async () => { await jupyterapp.restored; jupyterapp.shell.collapseLeft() }")
        self.page.locator("#jupyterlab-splash").wait_for(state="detached")

    def command(self, name, **args):
        self.page.evaluate("async ([name, args]) => { await jupyterapp.commands.execute(name, args) }", [name, args])

    def open(self, cells, hub=None, kernel=True):
        """Open a list of code cells' sources, or a whole notebook, untrusted. Its `connect()` reaches `hub`."""
        if isinstance(cells, list):
            cells = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(source) for source in cells])
        path = self.root / f"notebook-{next(self._numbers)}.ipynb"
        nbformat.write(cells, path)
        notebook = Notebook(self, path, kernel)
        if hub:
            notebook.evaluate(pointing_at(hub))
        return notebook

    def theme(self, name):
        """Switch to "light" or "dark"."""
        self.command("apputils:change-theme", theme=f"JupyterLab {name.title()}")
        expect(self.page.locator("body")).to_have_attribute("data-jp-theme-light", json.dumps(name == "light"))
        self.page.locator("#jupyterlab-splash").wait_for(state="detached")

    def resize(self, width=1100, height=900):
        self.page.set_viewport_size({"width": width, "height": height})

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._server.terminate()
        self._server.wait()


class Notebook:
    """An open notebook. Cells count from 0; `panel`, `cell` and `output` are Playwright locators."""

    def __init__(self, lab, path, kernel):
        self.lab, self.page, self.path = lab, lab.page, path
        self.panel = self.page.locator(f".jp-NotebookPanel[data-path='{path.name}']")
        self._open(kernel)

    def _open(self, kernel):
        choice = {"kernel": {"name": "python3"}} if kernel else {"kernelPreference": {"shouldStart": False}}
        self.lab.command("docmanager:open", path=self.path.name, factory="Notebook", **choice)
        self._js("panel.node.dataset.path = value; await panel.context.ready; await panel.revealed", self.path.name)
        if kernel:
            self._js("await panel.sessionContext.ready; await panel.sessionContext.session.kernel.info")

    def _js(self, body, value=None):
        find = f"[...jupyterapp.shell.widgets('main')].find(each => each.context?.path === '{self.path.name}')"
        # Playwright puts no time limit on a script, and pytest's cannot break into it.
        late = f"new Promise((_, fail) => setTimeout(fail, {PATIENCE * 1000}, Error('JupyterLab did not answer')))"
        work = f"(async () => {{ const panel = {find}; {body} }})()"
        return self.page.evaluate(f"value => Promise.race([{work}, {late}])", value)

    def cell(self, number):
        return self.panel.locator(".jp-Cell").nth(number)

    def output(self, number):
        return self.cell(number).locator(".jp-Cell-outputArea")

    def start(self, number):
        """Run a cell without waiting for it."""
        self._js(
            """jupyterapp.shell.activateById(panel.id);
            panel.content.activeCellIndex = value;
            panel.content.deselectAll();
            panel.ran = jupyterapp.commands.execute('notebook:run-cell')""",
            number,
        )
        return self.output(number)

    def wait(self):
        """Wait for the cell that was started last."""
        self._js("await panel.ran")

    def run(self, number, check=True):
        output = self.start(number)
        self.wait()
        errors = [each for each in self.content().cells[number].get("outputs", []) if each.output_type == "error"]
        assert not (check and errors), "\n".join(errors[0].traceback)
        return output

    def run_all(self):
        for number, cell in enumerate(self.content().cells):
            if cell.cell_type == "code":
                self.run(number)

    def interrupt(self):
        self.lab.command("notebook:interrupt-kernel")

    def evaluate(self, code):
        """Run code in the kernel, outside any cell, and return what it prints."""
        printed, reply = self._js(
            """const request = panel.sessionContext.session.kernel.requestExecute({code: value, store_history: false});
            let printed = '';
            request.onIOPub = message => { printed += message.content.text ?? '' };
            const reply = await request.done;
            return [printed, reply.content]""",
            code,
        )
        assert reply["status"] == "ok", "\n".join(reply.get("traceback", []))
        return printed

    def content(self):
        return nbformat.from_dict(self._js("return panel.model.toJSON()"))

    def save(self):
        """Save it and read the file back. `lab.open(saved, kernel=False)` shows it as a reader would see it."""
        self._js("await panel.context.save()")
        return nbformat.read(self.path, as_version=4)

    def reload(self):
        """Save, and load the page again. The kernel runs on."""
        self.save()
        self.lab.load_page()
        self._open(kernel=True)

    def screenshot(self, path, number=None):
        """A PNG of one cell with its output, or of the window."""
        (self.page if number is None else self.cell(number)).screenshot(path=path)

    def close(self):
        self._js("await panel.sessionContext.shutdown(); panel.model.dirty = false; panel.dispose()")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()
