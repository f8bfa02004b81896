import os

import pytest


@pytest.fixture(autouse=True)
def no_real_credentials(monkeypatch, tmp_path):
    """The cloud SDKs' own look-ups would contact metadata addresses, so here they find nothing."""
    import botocore.session
    import google.auth

    def no_google_credentials(**_):
        raise google.auth.exceptions.DefaultCredentialsError("none were found")

    for name in list(os.environ):
        if name.startswith(("AWS_", "GOOGLE_")) or name.endswith(("_API_KEY", "_AUTH_TOKEN", "_BASE_URL", "_ENDPOINT")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "aws-config"))
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "aws-credentials"))
    monkeypatch.setattr(
        botocore.session.Session, "get_credentials", lambda _: botocore.credentials.EnvProvider().load()
    )
    monkeypatch.setattr(google.auth, "default", no_google_credentials)
