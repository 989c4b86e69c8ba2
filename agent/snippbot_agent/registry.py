"""The commands that this agent knows, and whether each can run here."""

import importlib
import inspect
import pkgutil
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from snippbot_agent.capabilities import turned_off
from snippbot_agent.config import Config
from snippbot_agent.jobs.context import JobContext
from snippbot_agent.protocol.contract import Contract, describe
from snippbot_agent.protocol.schema import CommandSpec
from snippbot_agent.support.threads import in_thread

Handler = TypeVar("Handler", bound=Callable[[Any, JobContext], Any])


@dataclass
class Command:
    contract: type[Contract]
    spec: CommandSpec
    handler: Callable[[Any, JobContext], Any]
    missing: Callable[[], str] | None

    async def run(self, arguments: Contract, job: JobContext) -> Any:
        if inspect.iscoroutinefunction(self.handler):
            return await self.handler(arguments, job)
        return await in_thread(lambda: self.handler(arguments, job))


_declared: dict[str, Command] = {}


def handles(contract: type[Contract], *, missing: Callable[[], str] | None = None) -> Callable[[Handler], Handler]:
    """Make a function the handler of `contract`.

    It gets the arguments and a JobContext, and what it returns is the result's `data`. Timeout and cancel reach
    an async handler as CancelledError; a plain one runs in a thread, which they abandon.
    `missing` returns what this machine lacks for the command and how to install it, or "".
    """

    def register(handler: Handler) -> Handler:
        spec = describe(contract)
        if spec.name in _declared:
            raise ValueError(f"there is already a command named {spec.name}")
        _declared[spec.name] = Command(contract, spec, handler, missing)
        return handler

    return register


class Registry:
    def __init__(self, config: Config) -> None:
        package = importlib.import_module("snippbot_agent.commands")
        for module in pkgutil.iter_modules(package.__path__):
            importlib.import_module(f"{package.__name__}.{module.name}")
        self.commands = dict(sorted(_declared.items()))
        self.problems: list[str] = []  # for the log, and for `snippbot-device capabilities`
        for command in self.commands.values():
            forbidden = turned_off(command.spec.capability, config)
            command.spec.unavailable = forbidden or (command.missing() if command.missing else "")

    def specs(self) -> list[CommandSpec]:
        return [command.spec for command in self.commands.values()]
