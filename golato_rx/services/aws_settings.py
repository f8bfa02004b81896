"""The settings of the AWS profile in use. They are read without botocore, which an API key does not need."""

import configparser
import os

from golato_rx.values.errors import OptionsError


def variable(name: str) -> str:
    """Read an environment variable, which is blank if it is unset."""
    return os.environ.get(name, "").strip()


def profile_setting(name: str) -> str:
    """Read a setting such as `region` from the profile, as botocore does: the file of credentials has the last word."""
    profile = variable("AWS_PROFILE") or variable("AWS_DEFAULT_PROFILE") or "default"
    headings = (profile, f"profile {profile}", f'profile "{profile}"')
    credentials = variable("AWS_SHARED_CREDENTIALS_FILE") or "~/.aws/credentials"
    for path in (credentials, variable("AWS_CONFIG_FILE") or "~/.aws/config"):
        settings = configparser.RawConfigParser(strict=False)
        try:
            settings.read(os.path.expanduser(path), encoding="utf-8-sig")
        except (configparser.Error, UnicodeError):  # Its own message could quote a key.
            raise OptionsError(f"the AWS settings in {path} cannot be read") from None
        for section in settings.sections():
            if " ".join(section.split()) in headings and (value := settings[section].get(name, "").strip()):
                return value
    return ""
