"""Cells run in a real kernel, with no browser."""

import os
from dataclasses import dataclass, field

from jupyter_client.manager import start_new_kernel

PATIENCE = 120  # bounds only a failure


def pointing_at(hub):
    """Code that makes `connect()`, and so the magics, reach a test's hub."""
    return f"__import__('os').environ['SNIPPBOT_NB_HOME'] = {str(hub.home.folder)!r}"


@dataclass
class Cell:
    """What a front end would hold for one cell, with display updates applied."""

    id: str
    outputs: list = field(default_factory=list)  # as in a notebook file
    messages: list = field(default_factory=list)  # all that was published for it
    done: bool = False

    def take(self, message):
        kind, content = message["msg_type"], message["content"]
        self.messages.append(message)
        if kind in ("stream", "display_data", "execute_result", "error"):
            self.outputs.append({"output_type": kind, **content})
        elif kind == "update_display_data":
            for output in self.outputs:
                if output.get("transient") == content["transient"]:
                    output.update(content)
        elif kind == "status":
            self.done = content["execution_state"] == "idle"

    def shown(self, mime):
        return [output["data"][mime] for output in self.outputs if mime in output.get("data", ())]

    @property
    def text(self):
        """The streams, and the plain form of each display, in order."""
        return "".join(each.get("text") or each.get("data", {}).get("text/plain", "") for each in self.outputs)

    @property
    def html(self):
        return "".join(self.shown("text/html"))

    @property
    def error(self):
        """None, or a dict of ename, evalue and traceback."""
        return next((output for output in self.outputs if output["output_type"] == "error"), None)


class Kernel:
    def __init__(self, hub=None, cwd=None):
        env = {**os.environ, **({"SNIPPBOT_NB_HOME": str(hub.home.folder)} if hub else {})}
        self.manager, self.client = start_new_kernel(startup_timeout=PATIENCE, env=env, cwd=cwd)

    def start(self, source):
        return Cell(self.client.execute(source, allow_stdin=True, stop_on_error=False))

    def wait(self, cell, until=None):
        """Collect the cell's output until it ends, or until `until(cell)` holds."""
        while not (until(cell) if until else cell.done):
            assert not cell.done, f"the cell ended first: {cell.outputs}"
            message = self.client.get_iopub_msg(timeout=PATIENCE)
            if message["parent_header"].get("msg_id") == cell.id:
                cell.take(message)
        return cell

    def run(self, source, check=True):
        cell = self.wait(self.start(source))
        assert not (check and cell.error), "\n".join(cell.error["traceback"])
        return cell

    def answer(self, text):
        """Type at the prompt of a cell that asks for input, and return the request."""
        request = self.client.get_stdin_msg(timeout=PATIENCE)["content"]
        self.client.input(text)
        return request

    def interrupt(self):
        self.manager.interrupt_kernel()

    def complete(self, source):
        return self.client.complete(source, reply=True, timeout=PATIENCE)["content"]

    def close(self):
        self.client.stop_channels()
        self.manager.shutdown_kernel(now=True)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()
