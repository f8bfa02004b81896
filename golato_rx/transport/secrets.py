"""Keeps credentials out of errors: out of their text, however a server has escaped it, and out of their tracebacks."""

import functools
import re
import traceback
from collections.abc import Callable, Iterable, Iterator
from typing import ParamSpec, TypeVar
from urllib.parse import unquote

from golato_rx.values.errors import GolatoError, ModelError, ProviderError
from golato_rx.values.jsontext import well_formed

P = ParamSpec("P")
T = TypeVar("T")

SECRET_NAME = re.compile(r"auth|key|token|secret|cookie|sig|pass|pwd|credential|jwt|^code$", re.IGNORECASE)
MAX_MESSAGE_LENGTH = 2_000
_ORIGIN = "It was raised at:\n"
_SHORTEST_SECRET = 6  # Redacting a placeholder such as "x" would only garble messages.


def secrets_in(fields: Iterable[tuple[str, str]]) -> Iterator[str]:
    """Find the secrets among headers or query parameters: each value whose name looks secret, and each of its parts."""
    for name, value in fields:
        if SECRET_NAME.search(name):
            value = re.sub(r"^[A-Za-z][\w-]* +", "", value) if "auth" in name else value  # Such as "Bearer".
            yield value
            for part in re.split(r"[\s;,]+", value):
                label, _, rest = part.partition("=")
                yield rest.strip('"') if rest.strip("=") else label


def redacted(text: str, secrets: Iterable[str]) -> str:
    forms = {form for secret in secrets for form in (secret, unquote(secret)) if len(form) >= _SHORTEST_SECRET}
    for form in sorted(forms, key=len, reverse=True):
        # Compiling a long token's pattern is slow, and its longest run of letters and digits is never escaped.
        if max(re.split(r"[^A-Za-z0-9]", form), key=len) in text:
            text = re.sub("".join(map(_spellings, form)), "[redacted]", text)
    return text


def _spellings(character: str) -> str:
    """Make a pattern for a character as it is, and as URLs, JSON, HTML and reprs write it."""
    if character.isascii() and character.isalnum():
        return character
    in_url = "".join(f"%(?:25)?{byte:02x}" for byte in character.encode(errors="replace"))
    plain = "[ +]" if character in " +" else re.escape(character)
    return rf"(?i:{in_url}|\\{{1,2}}u{ord(character):04x}|&#?\w{{2,6}};|\\{{0,3}}{plain})"


def make_safe(error: BaseException, secrets: Iterable[str], remark: str = "") -> None:
    """Redact an error in place, and cut it loose from the frames that it came through: trackers record their locals.

    `remark` goes at the end. The text is cut only after redaction, so that no half of a key is left.
    """
    secrets = tuple(secrets)
    if isinstance(error, ModelError):
        message = well_formed(redacted(str(error), secrets))
        message = message if len(message) <= MAX_MESSAGE_LENGTH else f"{message[:MAX_MESSAGE_LENGTH]}…"
        error.args = (message + redacted(remark, secrets),)
    elif isinstance(error, Exception) and not isinstance(error, GolatoError):  # A bug, whose place must stay known.
        error.args = tuple(redacted(each, secrets) if isinstance(each, str) else each for each in error.args)
        if not any(note.startswith(_ORIGIN) for note in getattr(error, "__notes__", ())):
            error.add_note(redacted(_ORIGIN + "".join(traceback.format_tb(error.__traceback__)), secrets))
    for member in error.exceptions if isinstance(error, BaseExceptionGroup) else ():
        make_safe(member, secrets)
    if isinstance(error, ProviderError):
        error.code = error.code and redacted(error.code, secrets)
        error.request_id = error.request_id and redacted(error.request_id, secrets)
    error.__traceback__ = error.__context__ = error.__cause__ = None


def hides_arguments(function: Callable[P, T]) -> Callable[P, T]:
    """Decorate a function that is given a key, so that its errors come from no frame that holds one."""

    @functools.wraps(function)
    def call(*args: P.args, **keywords: P.kwargs) -> T:
        try:
            return function(*args, **keywords)
        except Exception as error:
            make_safe(error, ())
            del args, keywords
            raise

    return call
