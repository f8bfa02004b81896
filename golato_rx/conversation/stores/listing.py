"""A conversation's id and `meta` as the databases keep them, and the pages of `store.list`."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from golato_rx.conversation.stores.database import Browse, Database
from golato_rx.values.checks import check_count, check_number, require
from golato_rx.values.errors import OptionsError

_FEW = 1_000  # Sorting this many costs about as much as finding a page of them among a hundred times as many.
_LARGEST = 2**62


@dataclass(frozen=True, slots=True)
class Listed:
    """One conversation, as `store.list` gives it. `created` and `updated` are seconds since the epoch."""

    id: str
    created: float
    updated: float
    meta: dict[str, Any] = field(default_factory=dict, hash=False)


def key_of(id: str) -> str:
    """Give the short, plain key under which an id is stored, whatever the id holds."""
    return hashlib.blake2b(id.encode(errors="surrogatepass"), digest_size=16).hexdigest()


def dump_meta(values: Mapping[str, object]) -> str:
    """Write each key and value as JSON of its own, inside a JSON object of strings.

    Both databases then merge only the top level, and neither changes a number, drops a null or refuses a character.
    """
    written = {}
    for name, value in values.items():
        try:
            written[json.dumps(name)] = json.dumps(value, allow_nan=False)
        except (TypeError, ValueError, RecursionError) as error:
            raise OptionsError(f"{name} must be JSON data: {error}") from None
    return json.dumps(written)


def load_meta(text: str) -> dict[str, Any]:
    pairs = ",".join([f"{name}:{value}" for name, value in json.loads(text).items()])
    return dict(json.loads(f"{{{pairs}}}"))


def query_for(prefix: str, limit: int, after: Listed | None) -> Browse:
    """Check the parameters of `store.list`, and put them in the database's terms."""
    require(isinstance(prefix, str), "prefix", "text", prefix)
    check_count("limit", limit)
    start_of_name = json.dumps(prefix).removesuffix('"')
    if after is None:
        return Browse(start_of_name, _LARGEST, "", min(limit, _LARGEST))
    require(isinstance(after, Listed) and isinstance(after.id, str), "after", "an item that store.list gave", after)
    check_number("after.updated", after.updated, zero=True)
    return Browse(start_of_name, round(min(after.updated * 1e6, _LARGEST)), key_of(after.id), min(limit, _LARGEST))


def list_page(database: Database, query: Browse) -> list[Listed]:
    """Read one page. A rare prefix is looked up by name. A common one is sought among the last updated."""
    are_few = query.prefix != '"' and database.count_names(query.prefix, _FEW) < _FEW
    rows = database.browse(query, are_few)
    return [Listed(json.loads(name), made / 1e6, changed / 1e6, load_meta(meta)) for name, made, changed, meta in rows]
