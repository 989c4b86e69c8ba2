import tempfile
from pathlib import Path

import pytest


@pytest.fixture
def folder_on(hub):
    """Makes a new folder in a shared device's home, and removes it afterwards."""
    made = []

    def make(device):
        made.append(tempfile.TemporaryDirectory(dir=hub.agents[device.name].home))
        return Path(made[-1].name)

    yield make
    for folder in made:
        folder.cleanup()


@pytest.fixture
def there(folder_on, pi):
    return folder_on(pi)
