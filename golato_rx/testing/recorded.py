"""A model that is asked once, and from then on replayed from a JSON file."""

import contextlib
import difflib
import json
import os
import sys
import threading
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from decimal import Decimal
from pathlib import Path
from typing import Any

from golato_rx.flows.caching.cached import Cached, identity_of
from golato_rx.flows.caching.replay import StoredResponse
from golato_rx.flows.flow import TRANSPARENT, Flow, models_in
from golato_rx.flows.identity import Origin, origins_of
from golato_rx.models.model import Model, NamedModel
from golato_rx.state.run_state import RunState
from golato_rx.values.checks import check_model, require
from golato_rx.values.errors import OptionsError, ParseError
from golato_rx.values.events import Spent
from golato_rx.values.jsontext import WRONG_SHAPE, Json, digest, dumps
from golato_rx.values.messages import AssistantMessage, ToolCall
from golato_rx.values.request import Request
from golato_rx.values.storage import dump_messages, load_messages
from golato_rx.values.usage import Usage

FORMAT_VERSION = 1
_MAY_HOLD_SECRETS = ("extra_body", "config", "url", "ref")
_SHOWN = ("arguments", "schema", "output")  # Their own fields may have those names.
_DIFF_LINES = 60
_writing = threading.Lock()


def recorded(model: Model, path: str | os.PathLike[str], *, record: bool | None = None) -> Model:
    """Make a model that records `model`'s responses in the JSON file `path`, or replays them from it.

    It records if `record` is true, or is `None` and the file does not exist. Otherwise nothing is sent, and a request
    that is not in the file raises `AssertionError`, showing how it differs from the nearest one. A replay has the
    recorded usage, and does not depend on the model's address. The file holds no secret.
    """
    check_model(model)
    require(path and isinstance(path, str | os.PathLike), "path", "the path of a file", path)
    require(isinstance(record, bool | None), "record", "True, False or None", record)
    file = Path(path).expanduser().absolute()
    recording = _Recording(model, file, not file.exists() if record is None else record)
    return Flow(Cached(model, recording), (model,), TRANSPARENT, store=file)


class _Recording:
    """The file of a `recorded` model, in which `Cached` looks answers up and keeps them."""

    def __init__(self, model: Model, path: Path, records: bool) -> None:
        self._path, self._records = path, records
        self._origins = origins_of(model)
        self._prices = {each.name: each.info.price for each in models_in(model) if isinstance(each, NamedModel)}
        stored = self._read()  # Also to record, so that a file of some other kind is not overwritten.
        self._entries = {} if records else stored

    def key(self, origins: Sequence[Origin], request: Request) -> str:
        return digest(self._described(request))

    def find(self, key: str, request: Request, now: float) -> StoredResponse | None:
        return self._kept(self._entries[key]) if key in self._entries else None

    def miss(self, key: str, request: Request) -> None:
        if not self._records:
            stale = f"the answer recorded in {self._path} does not pass its check. Pass record=True to ask again."
            raise AssertionError(stale if key in self._entries else self._explain_miss(request))

    def keep(self, key: str, request: Request, state: RunState, now: float) -> None:
        """Record an answer, even one that is cut or does not parse, since a test may be about just that."""
        message = state.final
        assert message is not None
        own = next((each for each in state.spent if each.id == message.id), state.spent[-1])
        parts = [replace(each, id="") if isinstance(each, ToolCall) else each for each in message.parts]
        usage = None if own.usage == Usage() else own.usage
        # What differs at each recording would only clutter a diff.
        steady = replace(message, parts=tuple(parts), id="", response_id=None, time=None, usage=usage)
        others = [each for each in state.spent if each != own]
        self._entries[key] = {
            "request": self._described(request),
            "response": json.loads(dump_messages([steady])),
            "cost": _text(own.cost),
            "spent": [{"model": each.model, "usage": asdict(each.usage), "cost": _text(each.cost)} for each in others],
        }
        with _only_writer_in(self._path.parent):
            self._write(self._read() | {key: self._entries[key]})

    def forget(self, key: str, now: float) -> None:
        """Keep a refused answer too, so that a replay is refused again."""

    def _described(self, request: Request) -> Json:
        described: Json = _masked(json.loads(dumps(identity_of(self._origins, request, address=False))))
        return described

    def _kept(self, entry: Json) -> StoredResponse:
        [message] = load_messages(json.dumps(entry["response"]))
        if not isinstance(message, AssistantMessage):
            raise ValueError("a response is no assistant's message")
        others = [self._spent(each["model"], Usage(**each["usage"]), each["cost"]) for each in entry["spent"]]
        return StoredResponse(message, self._spent(message.model, message.usage or Usage(), entry["cost"]), others)

    def _spent(self, model: str, usage: Usage, cost: str | None) -> Spent:
        return Spent(model, usage, price=self._prices.get(model), cost=None if cost is None else Decimal(cost))

    def _read(self) -> dict[str, Json]:
        try:
            data = json.loads(self._path.read_bytes())
            if data["version"] != FORMAT_VERSION:
                raise ValueError(f"it has format version {data['version']}, and this golato_rx reads {FORMAT_VERSION}")
            return {digest(entry["request"]): entry for entry in data["recordings"] if self._kept(entry)}
        except FileNotFoundError:
            return {}
        except (OSError, ParseError, ArithmeticError, *WRONG_SHAPE) as error:
            why = f"{error} is missing" if isinstance(error, KeyError) else error
            raise OptionsError(f"{self._path} cannot be read as a recording: {why}") from None

    def _write(self, entries: dict[str, Json]) -> None:
        """Write the file, in an order that does not depend on which request finished first."""
        keys = sorted(entries, key=lambda key: (len(entries[key]["request"]["messages"]), key))
        draft = self._path.with_name(f".{self._path.name}.{os.getpid()}")
        text = _pretty({"version": FORMAT_VERSION, "recordings": [entries[key] for key in keys]})
        draft.write_text(text + "\n", encoding="utf-8", errors="backslashreplace", newline="\n")
        draft.replace(self._path)

    def _explain_miss(self, request: Request) -> str:
        wanted = _pretty(self._described(request)).splitlines()
        if not self._entries:
            return f"{self._path} has no recordings. Pass record=True to make them."
        candidates = [_pretty(entry["request"]).splitlines() for entry in self._entries.values()]
        nearest = max(candidates, key=lambda lines: _likeness(lines, wanted))
        diff = list(difflib.unified_diff(nearest, wanted, "nearest recorded", "this request", lineterm=""))
        advice = f"{self._path} has no recording of this request. Pass record=True, or delete the file, to record it."
        return "\n".join([advice, *diff[:_DIFF_LINES]])


@contextlib.contextmanager
def _only_writer_in(folder: Path) -> Iterator[None]:
    """Lock the recording against tests in other processes. The file is replaced, so the lock is on its folder."""
    folder.mkdir(parents=True, exist_ok=True)
    with _writing, contextlib.ExitStack() as stack:
        if sys.platform != "win32":
            import fcntl

            stack.callback(os.close, handle := os.open(folder, os.O_RDONLY))
            with contextlib.suppress(OSError):  # A network drive may have no such lock.
                fcntl.flock(handle, fcntl.LOCK_EX)
                stack.callback(fcntl.flock, handle, fcntl.LOCK_UN)  # A forked child may still have the handle.
        yield


def _likeness(lines: list[str], wanted: list[str]) -> tuple[float, float]:
    """Rate how alike two requests are, by whole lines and then by their words."""
    by_words = difflib.SequenceMatcher(None, " ".join(lines).split(), " ".join(wanted).split())
    return difflib.SequenceMatcher(None, lines, wanted).quick_ratio(), by_words.quick_ratio()


def _masked(data: Any, is_secret: bool = False) -> Any:
    """Replace the texts in a provider's settings and in files' links by digests, since they can hold keys."""
    if isinstance(data, dict):
        return {
            name: each if name in _SHOWN and not is_secret else _masked(each, is_secret or name in _MAY_HOLD_SECRETS)
            for name, each in data.items()
        }
    if isinstance(data, list):
        return [_masked(each, is_secret) for each in data]
    return f"digest:{digest(data)}" if is_secret and isinstance(data, str) else data


def _pretty(data: object) -> str:
    return json.dumps(data, indent=2, ensure_ascii=False)


def _text(cost: Decimal | None) -> str | None:
    return None if cost is None else str(cost)
