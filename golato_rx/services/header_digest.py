"""A digest of the headers that may change a model's answers, such as those by which a gateway routes.

A header counts unless its name shows that it only authenticates, traces or transports. Counting one too many makes a
user pay again, but leaving one out would give one route the answers of another. Only the digest is ever stored.
"""

import re
from collections.abc import Mapping

from golato_rx.values.jsontext import digest

# The patterns are searched for in a name in lower case, with "-" for "_".
# "Key" alone does not make a credential: `x-upstream-key` may well pick the model. Nor does "tokens", which is a count.
_CREDENTIAL = (
    r"\b(api|access|account|admin|app|client|functions|gateway|license|master|private|proxy|subscription)-key\b"
    r"|^(x-)?key$|\b(auth|sig|pass|pwd|jwt)\b|authoriz|apikey|token(?!s)|secret|cookie|signature|passw|credential"
)
_TRACING = r"trace|baggage|\bb3\b|datadog|newrelic|idempotency|(request|correlation|span|session|run)-?(id|key)"
_TRANSPORT = r"^(accept|accept-encoding|connection|user-agent)$"
_LEFT_OUT = re.compile("|".join([_CREDENTIAL, _TRACING, _TRANSPORT]))
# A credential with such a name also picks the model, as a gateway's virtual key does.
_ROUTING = re.compile(r"\b(virtual|route|routing|model|deployment)-(api-?)?(key|token|secret)\b")


def header_digest(*layers: Mapping[str, str] | None) -> str | None:
    """Give the digest of the headers that count, or `None` if there are none. A later layer wins."""
    headers = {name.lower(): value.strip() for layer in layers for name, value in (layer or {}).items()}
    kept = sorted((name, value) for name, value in headers.items() if _may_change_answers(name.replace("_", "-")))
    return digest(kept) if kept else None


def _may_change_answers(name: str) -> bool:
    return bool(_ROUTING.search(name)) or not _LEFT_OUT.search(name)
