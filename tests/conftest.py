import contextlib

import pytest
from hypothesis import HealthCheck, settings

from tests.loopback import Loopback
from tests.marbles import Timeline

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture
def server():
    """`server(*responses)` starts a `Loopback` that lasts until the test ends."""
    with contextlib.ExitStack() as stack:
        yield lambda *responses, **keywords: stack.enter_context(Loopback(*responses, **keywords))


@pytest.fixture
def time():
    """Virtual time."""
    return Timeline()
