"""The commands that this agent knows, its own and its plugins', and whether each can run here."""

import contextlib
import importlib
import inspect
import pkgutil
import sys
import threading
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cache
from importlib import metadata
from typing import Any, TypeVar

import msgspec

from snippbot_agent.capabilities import turned_off
from snippbot_agent.config import Config
from snippbot_agent.jobs.context import JobContext
from snippbot_agent.protocol import limits
from snippbot_agent.protocol.contract import Contract, describe
from snippbot_agent.protocol.errors import CommandError
from snippbot_agent.protocol.schema import CommandSpec
from snippbot_agent.support.threads import in_thread

Handler = TypeVar("Handler", bound=Callable[[Any, JobContext], Any])

ENTRY_POINT_GROUP = "snippbot_agent.commands"
_IMPORT_PATIENCE_S = 3 * limits.LOGIN_S
_LONGEST_REASON = 1000


@dataclass
class Command:
    contract: type[Contract]
    spec: CommandSpec
    handler: Callable[[Any, JobContext], Any]
    missing: Callable[[], str] | None

    async def run(self, arguments: Contract, job: JobContext) -> Any:
        if inspect.iscoroutinefunction(self.handler):
            with _kept_from_exiting():
                return await self.handler(arguments, job)
        return await in_thread(_kept_from_exiting()(lambda: self.handler(arguments, job)))

    def lacks(self) -> str:
        try:
            return _short((self.missing and self.missing()) or "")
        except (Exception, SystemExit) as error:
            return _short(f"Its check for what it needs failed: {type(error).__name__}: {error}")


@dataclass
class _Plugin:
    name: str
    commands: dict[str, Command] = field(default_factory=dict)
    problem: str = ""


_built_in: dict[str, Command] = {}
# Where `handles` puts commands. A plugin's are kept apart until all of it has loaded.
_declared: ContextVar[dict[str, Command]] = ContextVar("declared", default=_built_in)


def handles(contract: type[Contract], *, missing: Callable[[], str] | None = None) -> Callable[[Handler], Handler]:
    """Make a function the handler of `contract`.

    It gets the arguments and a JobContext, and what it returns is the result's `data`. Timeout and cancel reach
    an async handler as CancelledError; a plain one runs in a thread, which they abandon.
    `missing` returns what this machine lacks for the command and how to install it, or "".
    """

    def register(handler: Handler) -> Handler:
        spec, declared = describe(contract), _declared.get()
        if spec.name in declared:
            raise ValueError(f"there is already a command named {spec.name}")
        declared[spec.name] = Command(contract, spec, handler, missing)
        return handler

    return register


def built_in_commands() -> dict[str, Command]:
    package = importlib.import_module("snippbot_agent.commands")
    for module in pkgutil.iter_modules(package.__path__):
        importlib.import_module(f"{package.__name__}.{module.name}")
    return dict(sorted(_built_in.items()))


class Registry:
    def __init__(self, config: Config) -> None:
        self.commands = built_in_commands()
        self.problems: list[str] = []  # for the log, the hub and `snippbot-device capabilities`
        _judge(self.commands, config)
        for plugin in _plugins():
            if not plugin.problem:
                _judge(plugin.commands, config)
            if problem := plugin.problem or self._why_no_room(plugin.commands):
                self.problems.append(_short(f"The plugin {plugin.name} was left out: {problem}"))
            else:
                self.commands = dict(sorted((self.commands | plugin.commands).items()))

    def specs(self) -> list[CommandSpec]:
        return [command.spec for command in self.commands.values()]

    def _why_no_room(self, more: dict[str, Command]) -> str:
        """Past a limit, the hub would refuse the whole device."""
        specs = self.specs() + [command.spec for command in more.values()]
        if taken := sorted(self.commands.keys() & more.keys()):
            return f"there is already a command named {taken[0]}. Rename it."
        if len(specs) > limits.COMMANDS_PER_DEVICE:
            return f"a device may have at most {limits.COMMANDS_PER_DEVICE} commands."
        if len(msgspec.json.encode(specs)) > limits.CONTRACTS_BYTES:
            return f"a device's contracts may take at most {limits.CONTRACTS_BYTES // limits.KIB} KiB."
        return ""


def _judge(commands: dict[str, Command], config: Config) -> None:
    for command in commands.values():
        command.spec.unavailable = turned_off(command.spec.capability, config) or command.lacks()


@cache
def _plugins() -> list[_Plugin]:
    found: dict[str, metadata.EntryPoint] = {}
    plugins = []
    # Package by package, since `entry_points()` gives up at the first whose file is malformed.
    for package in metadata.distributions():
        try:
            found |= {entry.value: entry for entry in package.entry_points.select(group=ENTRY_POINT_GROUP)}
        except Exception as error:
            with contextlib.suppress(Exception):
                if ENTRY_POINT_GROUP in (package.read_text("entry_points.txt") or ""):
                    plugins.append(_Plugin(package.name, problem=f"its entry points cannot be read: {error}"))
    return plugins + [_load(entry) for _, entry in sorted(found.items())]


def _load(entry: metadata.EntryPoint) -> _Plugin:
    name, commands, problems = f"{entry.name} ({entry.value})", dict[str, Command](), []

    def load() -> None:
        _declared.set(commands)
        try:
            came_with_another = entry.module in sys.modules
            entry.load()
            if not commands and not came_with_another:
                problems.append("it declares no command. Its entry point must name the module that uses @handles.")
        except BaseException as error:
            problems.append(f"{type(error).__name__}: {error}")

    # In a thread, so that one which waits for hardware cannot keep the device offline.
    thread = threading.Thread(target=load, daemon=True)
    thread.start()
    thread.join(_IMPORT_PATIENCE_S)
    if thread.is_alive():
        return _Plugin(name, problem=f"it took over {_IMPORT_PATIENCE_S:g} s to import. Do slow work in its handlers.")
    return _Plugin(name, problem=problems[0]) if problems else _Plugin(name, commands)


@contextlib.contextmanager
def _kept_from_exiting() -> Iterator[None]:
    try:
        yield
    except SystemExit as error:
        raise CommandError(f"The command's handler called exit({error.code!r}).") from None


def _short(reason: object) -> str:
    return str(reason)[:_LONGEST_REASON].encode(errors="replace").decode()
