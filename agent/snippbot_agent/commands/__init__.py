"""The commands, one module for each family. Every module here is loaded; what is optional or large is imported on
use, to keep an idle agent small.

A package adds its own with these names, from a module listed in the `snippbot_agent.commands` entry point group.
"""

from snippbot_agent.jobs.context import Exit, JobContext
from snippbot_agent.protocol.contract import SECRET, Contract
from snippbot_agent.protocol.errors import CommandError
from snippbot_agent.registry import handles

__all__ = ["SECRET", "CommandError", "Contract", "Exit", "JobContext", "handles"]
