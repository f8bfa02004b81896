"""A digest of the headers that may change a model's answers, such as those by which a gateway routes."""

import re
from collections.abc import Mapping

from golato_rx.values.jsontext import digest

# This is narrower than what is redacted from errors: `x-portkey-provider`, for one, is no secret and picks the model.
_SECRET = (
    r"(^|[-_])(auth|key|sig|pass|pwd|jwt)($|[-_])|authoriz|apikey|token(?!s)|secret|cookie|signature|passw|credential"
)
_TRACING = r"trace|baggage|(^|-)b3($|-)|datadog|newrelic|(request|correlation|span|session|run)[-_]?id"
_TRANSPORT = r"^(accept|accept-encoding|connection|user-agent)$"
_LEFT_OUT = re.compile("|".join([_SECRET, _TRACING, _TRANSPORT]))
# In a name such as `x-routing-key`, "key" means a label that picks the model, and no secret.
_LABEL_KEY = re.compile(r"(routing|route|model|deployment|partition|shard)[-_]key($|(?=[-_]))")


def header_digest(*layers: Mapping[str, str] | None) -> str | None:
    """The digest of all but secrets and tracing ids, or `None` if none is left. A later layer wins."""
    headers = {name.lower(): value.strip() for layer in layers for name, value in (layer or {}).items()}
    kept = sorted(item for item in headers.items() if not _LEFT_OUT.search(_LABEL_KEY.sub(r"\1", item[0])))
    return digest(kept) if kept else None
