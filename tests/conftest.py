import os
import signal
import threading
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
os.environ.setdefault("DENSETIDE_CHECK_TYPES", "1")

if threading.current_thread() is threading.main_thread():  # a shell's background jobs start deaf to Ctrl-C
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def missing():
    """Call with a reason when something outside the project is absent: skips, but fails in CI."""
    return pytest.fail if os.environ.get("CI") else pytest.skip


@pytest.fixture(scope="session")
def data(missing):
    """The folder of public data sets."""
    folder = Path(os.environ.get("DENSETIDE_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        missing("the public data sets are absent; set DENSETIDE_DATA to their folder")
    return folder
