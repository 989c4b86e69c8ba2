"""What both command-line programs share."""

import gc
import importlib
from typing import Any

import click

from snippbot_agent.protocol.errors import SnippbotError


class Program(click.Group):
    """Shows our errors as one line, and imports a subcommand's module only when it is used."""

    def __init__(self, *args: Any, modules: dict[str, str], **kwargs: Any) -> None:
        super().__init__(*args, context_settings={"help_option_names": ["-h", "--help"]}, **kwargs)
        self._modules = modules

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self._modules)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self._modules:
            return None
        # What imports make is never garbage, and looking through it costs a short run a fifth of its time.
        gc.disable()
        try:
            command: click.Command = getattr(importlib.import_module(self._modules[cmd_name]), cmd_name)
        finally:
            gc.freeze()
            gc.enable()
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise
        except (SnippbotError, OSError) as error:
            raise click.ClickException(str(error)) from None
