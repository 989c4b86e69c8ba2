"""Which capabilities the config's `capabilities` list leaves on."""

from snippbot_agent.config import Config

SHELL = "execution.bash"
PYTHON = "execution.python"
SESSIONS = "execution.sessions"
TRACK = "system.track"
UPDATE = "system.update"
_WRITES_FILES = ("filesystem.write", "filesystem.transfer")
# These come with the shell, and without it only by their own names.
_COME_WITH_SHELL = (TRACK, UPDATE)
_SHORT_NAMES = {"shell": SHELL, "system_info": "system.info", "screen": "capture.screenshot"}


def names_for(capability: str) -> set[str]:
    """Each word that turns `capability` on: its full name, its last part, its family."""
    family, _, last = capability.rpartition(".")
    names = {capability, last, *(short for short, full in _SHORT_NAMES.items() if full == capability)}
    return names | {family} if family and capability not in _COME_WITH_SHELL else names


def turned_off(capability: str, config: Config) -> str:
    """Why the config forbids `capability`, with the fix; empty if it does not."""
    if config.capabilities is None:
        return ""
    if capability == SESSIONS:  # listing and closing them comes with either kind
        return turned_off(SHELL, config) and turned_off(PYTHON, config)
    listed = {name.strip().lower() for name in config.capabilities}
    has_shell = bool(listed & names_for(SHELL))
    if not listed & names_for(capability.lower()) and not (has_shell and capability in _COME_WITH_SHELL):
        return f'It is turned off. Add "{capability}" to `capabilities` in the agent\'s config and restart it.'
    # Writing anywhere in the home folder, .bashrc for one, is running code.
    if capability in _WRITES_FILES and not has_shell and config.allowed_paths is None:
        return "With the shell off, writing files needs `allowed_paths` in the agent's config."
    return ""
