"""A field that the model fills with words from the source, and that knows where they stand."""

import dataclasses
import enum
import itertools
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextvars import ContextVar
from typing import Any, TypeVar

from pydantic_core import core_schema

from golato_rx.structured.source import SourceIndex, folded
from golato_rx.values.jsontext import Json

T = TypeVar("T")

_HINT = "Copied word for word from the text."


@dataclasses.dataclass(frozen=True, slots=True)
class Quote:
    """A field type for words that are copied from a source. The model writes a string, and you get its place.

    The string is looked up in the attached text, and then in the slots' values. `text` is what stands from `start` to
    `end` there, whatever case, spacing, quotation marks and dashes the model wrote. `source` names that slot,
    attachment or document. In a PDF, `page` is the page on which the quote begins, from 1. Repeated quotes take
    successive matches. A quote that is empty or is not found fails validation.
    """

    text: str
    start: int
    end: int
    source: str | None = None
    page: int | None = None

    def __setstate__(self, state: list[Any]) -> None:
        """Load a pickle, which may be one from before quotes had a source and a page."""
        for each, value in itertools.zip_longest(dataclasses.fields(self), state):
            object.__setattr__(self, each.name, value)

    def __str__(self) -> str:
        return self.text

    @classmethod
    def __get_pydantic_core_schema__(cls, *_: object) -> core_schema.CoreSchema:
        types = {"text": core_schema.str_schema(), "start": core_schema.int_schema(), "end": core_schema.int_schema()}
        fields = {name: core_schema.typed_dict_field(each) for name, each in types.items()}
        for name, each in ("source", core_schema.str_schema()), ("page", core_schema.int_schema()):
            fields[name] = core_schema.typed_dict_field(core_schema.nullable_schema(each), required=False)
        stored = core_schema.typed_dict_schema(fields)
        dump = core_schema.plain_serializer_function_ser_schema(_dumped, return_schema=stored)
        return core_schema.no_info_wrap_validator_function(_validated, stored, serialization=dump)

    @classmethod
    def __get_pydantic_json_schema__(cls, schema: core_schema.CoreSchema, handler: Any) -> Json:
        return {"type": "string", "description": _HINT} if handler.mode == "validation" else dict(handler(schema))


def _dumped(quote: Quote) -> Json:
    return {"text": quote.text, "start": quote.start, "end": quote.end, "source": quote.source, "page": quote.page}


def _validated(value: object, as_stored: Callable[[object], Json]) -> Quote:
    if isinstance(value, Quote):
        return value
    if (placer := _placer.get()) is None:
        if isinstance(value, str):
            raise ValueError("a quote is looked up only in a model's answer: give gx.Quote(text, start, end)")
        return Quote(**as_stored(value))
    if not isinstance(value, str):  # A model's own offsets are never trusted.
        raise ValueError("a quote must be a string")
    return placer.place(value)


def holds_quote(schema: object) -> bool:
    """Whether a type's core schema, as pydantic builds it, has a `Quote` at any depth."""
    if isinstance(schema, dict):
        return any(map(holds_quote, schema.values()))
    return schema is _validated or (isinstance(schema, list | tuple) and any(map(holds_quote, schema)))


class Placer:
    """Places the quotes of one value. `taken` counts the matches that earlier values of the same answer have used."""

    def __init__(self, sources: Callable[[], Sequence[SourceIndex]], taken: Counter[str]) -> None:
        self._sources = sources
        self._taken = taken
        self._made: list[tuple[str, Quote]] = []
        self._dropped: set[int] = set()
        self.used: dict[str, int] = {}

    def during(self, validate: Callable[[], T]) -> T:
        """Call `validate`, and place each quote that it meets."""
        self._dropped = set()
        try:
            value = self._run(validate)
        except Exception:
            self.used = dict.fromkeys(self.used, 1)
            raise
        if len(self._made) > len(self.used):
            # A union tries each of its types, and the quotes of those that lost must use up no match.
            kept = set(map(id, quotes_in(value)))
            keys = {key for key, quote in self._made if id(quote) in kept}
            self._dropped = {at for at, (key, quote) in enumerate(self._made) if key in keys and id(quote) not in kept}
        return self._run(validate) if self._dropped else value

    def _run(self, validate: Callable[[], T]) -> T:
        self._made, self.used = [], {}
        token = _placer.set(self)
        try:
            return validate()
        finally:
            _placer.reset(token)

    def place(self, written: str) -> Quote:
        key, index = self._look_up(folded(written))
        spans, used = index.closest_spans(key, written), self.used.get(key, 0)
        start, end = spans[min(self._taken[key] + used, len(spans) - 1)]  # Two findings may quote the same words.
        self.used[key] = used + (len(self._made) not in self._dropped)
        document, _, shift = index.source
        quote = Quote(document.text[start:end], shift + start, shift + end, document.name, document.page_at(start))
        self._made.append((key, quote))
        return quote

    def _look_up(self, key: str) -> tuple[str, SourceIndex]:
        if not key:
            raise ValueError("the quote is empty")
        if not (sources := self._sources()):
            raise ValueError("there is no attached text or slot to quote from")
        is_in_marks = len(key) > 2 and key[0] == key[-1] == '"'
        for each in (key, key[1:-1]) if is_in_marks else (key,):
            if source := next((source for source in sources if source.spans(each)), None):
                return each, source
        raise ValueError("the quote is not in the text: copy it word for word, with whole words and numbers")


# The placer travels in a context variable, so that pydantic's own validation context is left to the user.
_placer: ContextVar[Placer | None] = ContextVar("placer", default=None)


def quotes_in(value: Any) -> Iterator[Quote]:
    """Yield every `Quote` in a value, in the order of its fields."""
    if isinstance(value, Quote):
        yield value
    else:
        for part in parts_of(value):
            yield from quotes_in(part)


def parts_of(value: Any) -> Collection[object]:
    """Give what a container, a dataclass or a pydantic model holds directly."""
    if isinstance(value, Mapping):
        return [*value, *value.values()]
    if isinstance(value, Collection) and not isinstance(value, str | bytes | bytearray | enum.Enum):
        return value
    if dataclasses.is_dataclass(value):
        return [getattr(value, each.name, None) for each in dataclasses.fields(value)]
    return vars(value).values() if hasattr(value, "model_fields_set") else ()
