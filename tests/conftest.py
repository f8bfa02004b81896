import contextlib
import ssl

import pytest
import trustme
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


@pytest.fixture
def trusted_tls(monkeypatch, tmp_path):
    """A server's TLS context, whose authority is the one that the CA variable names."""
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    return context
