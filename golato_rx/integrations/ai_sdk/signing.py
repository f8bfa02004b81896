"""Signs what the browser keeps for us and must not change: batches that wait for approval, and continuity."""

import hashlib
import hmac
import json
import os
import sys
from collections.abc import Sequence

from golato_rx.values.errors import OptionsError
from golato_rx.values.jsontext import Json
from golato_rx.values.messages import AssistantMessage, ToolCall
from golato_rx.values.storage import dump_messages, load_messages

_PROCESS_SECRET = os.urandom(32)
_SIGNATURE_LENGTH = 64
_NAMESPACE = "golato"
# This is the `kind` of the custom part that holds what belongs to a response as a whole.
STEP_KIND = f"{_NAMESPACE}.step"


class StepSigner:
    """Makes and checks signatures with `secret`, or with a random one that lasts as long as the process."""

    def __init__(self, secret: str | bytes | None) -> None:
        if secret is not None and not (isinstance(secret, str | bytes) and secret):
            raise OptionsError("secret must be text or bytes that are not empty, or None for a random one")
        self._key = secret.encode(errors="surrogatepass") if isinstance(secret, str) else secret or _PROCESS_SECRET

    def batch(self, calls: Sequence[ToolCall]) -> str:
        """Sign exactly these calls, in this order. Calls that were not offered cannot run, and are left out."""
        return self._sign("batch", [[call.id, call.name, call.arguments] for call in calls if call.offered])

    def approval_id(self, response_id: str, batch: str, call_id: str, automatic: bool) -> str:
        """Make an approval's id. It begins with `response_id`, to tell this call from an equal one in another step."""
        return response_id + self._sign("approval", response_id + batch, call_id, automatic)

    def signed_response(self, approval_id: object, batch: str, call_id: str, automatic: bool) -> str | None:
        """Give the `response_id` that `approval_id` was made with, or `None` if it was not made for this call."""
        response_id = approval_id[:-_SIGNATURE_LENGTH] if isinstance(approval_id, str) else ""
        is_ours = _matches(approval_id, self.approval_id(response_id, batch, call_id, automatic))
        return response_id if is_ours else None

    def seal(self, message: AssistantMessage, *shown: object) -> Json | None:
        """Make provider metadata that gives `message` back, as long as the part that carries it still shows `shown`."""
        stored = dump_messages([message])  # It travels as text, since JavaScript would change its numbers.
        return {_NAMESPACE: {"stored": stored, "signature": self._sign("seal", stored, as_in_browser(shown))}}

    def unseal(self, metadata: object, *shown: object) -> AssistantMessage | None:
        """Give the message that `seal` was given, or `None` if anything was changed."""
        seal = metadata.get(_NAMESPACE) if isinstance(metadata, dict) else None
        if not isinstance(seal, dict) or not isinstance(stored := seal.get("stored"), str):
            return None
        if not _matches(seal.get("signature"), self._sign("seal", stored, as_in_browser(shown))):
            return None
        message = load_messages(stored)[0]
        return message if isinstance(message, AssistantMessage) else None

    def _sign(self, *facts: object) -> str:
        return hmac.new(self._key, json.dumps(facts, sort_keys=True).encode(), hashlib.sha256).hexdigest()


class _Unsigned(StepSigner):
    """A signer for a history that stays on the server. It gives out no continuity, and nothing that `from_ui` runs."""

    def approval_id(self, response_id: str, batch: str, call_id: str, automatic: bool) -> str:
        return f"{response_id}.{call_id}"

    def seal(self, message: AssistantMessage, *shown: object) -> None:
        return None


UNSIGNED: StepSigner = _Unsigned(None)


def _matches(given: object, signature: str) -> bool:
    return isinstance(given, str) and hmac.compare_digest(given.encode(), signature.encode())


def as_in_browser(value: object) -> object:
    """Give JSON data as JavaScript holds it: every number is a double, and `1.0` is `1`."""
    if isinstance(value, dict):
        return {key: as_in_browser(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [as_in_browser(item) for item in value]
    if isinstance(value, bool) or not isinstance(value, int | float):
        return value
    if not abs(value) <= sys.float_info.max:
        return None
    return int(number) if (number := float(value)).is_integer() else number
