"""Validating one JSON value as the type asked for. It is tidied only if it does not validate as it stands."""

import contextlib
import functools
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from pydantic_core import ValidationError

from golato_rx.formats.document import Document
from golato_rx.structured.examples import without_examples
from golato_rx.structured.impostors import refuse_impostor
from golato_rx.structured.instruct import Instruct, attached_texts
from golato_rx.structured.output import Output, output_for
from golato_rx.structured.quote import Placer
from golato_rx.structured.source import Source, SourceIndex
from golato_rx.structured.timestamps import refuse_bare_digits
from golato_rx.tools.tidy import Tidier, unrelated_objects
from golato_rx.tools.untidy import may_repeat_a_key, mended, read_untidy
from golato_rx.values.errors import ParseError
from golato_rx.values.jsontext import dumps, loads, without_half_pairs
from golato_rx.values.messages import Message, UserMessage
from golato_rx.values.schema import describe_faults

_WRAPPER = re.compile(r'\s*\{\s*+"(?:[^"\\]|\\.)*+"\s*+:(.*)\}\s*', re.DOTALL)
_NONE_TAKEN: Counter[str] = Counter()
_UNREAD = ("extra_forbidden", "unexpected_keyword_argument")


class WrittenValue(NamedTuple):
    """A JSON value. Pydantic reads the text, since it reads JSON by other rules than Python data."""

    text: str
    data: Any


@dataclass(slots=True)
class Checked:
    """A valid value, and the JSON data that it was made from."""

    value: Any
    data: Any = field(compare=False)


def as_json(raw: str) -> WrittenValue:
    text = without_half_pairs(raw)
    with contextlib.suppress(ValueError):
        if not may_repeat_a_key(text, data := loads(text)):
            return WrittenValue(text, data)
    try:
        text = without_half_pairs(mended(raw))
        return WrittenValue(text, read_untidy(text))
    except ValueError as error:
        raise ParseError(f"the answer is not valid JSON: {error}") from None


def output_of(wanted: Any) -> Output:
    """Give the `Output` of a type, or of an `Instruct`'s type."""
    return output_for(wanted.output if isinstance(wanted, Instruct) else wanted)


class Checker:
    """Validates answers as one type.

    If `asker` is an `Instruct`, it gives the validators' context and the texts that may be quoted. Otherwise quotes are
    looked up in the user's `messages`.
    """

    def __init__(self, output: Output, asker: object = None, messages: Sequence[Message] = ()) -> None:
        self.output = output
        self._instruct = asker if isinstance(asker, Instruct) else None
        self._messages = messages

    @functools.cached_property
    def _sources(self) -> list[SourceIndex]:
        if self._instruct is not None:
            return [*map(SourceIndex, self._instruct.sources)]
        messages = without_examples(self._messages)
        parts = [part for each in reversed(messages) if isinstance(each, UserMessage) for part in each.parts]
        texts = [*attached_texts(parts), *(Document(part) for part in parts if isinstance(part, str))]
        return [SourceIndex(Source(each)) for each in texts]

    def answer(self, written: WrittenValue) -> Checked:
        """Validate a whole answer, which may be in the wrapper that its schema shows."""
        if not (self.output.is_wrapper(written.data) and (inside := _WRAPPER.fullmatch(written.text))):
            return self.value(written)
        try:
            return self.value(WrittenValue(inside[1], *written.data.values()))
        except ParseError:
            with contextlib.suppress(ParseError):  # It may be no wrapper, but an object with one such field.
                return self.value(written)
            raise

    def value(self, written: WrittenValue, taken: Counter[str] | None = None) -> Checked:
        """Validate one value. A list's elements share `taken`, so that repeated quotes take successive matches."""
        output = self.output
        refuse_impostor(written.data, output.shape, output.schema)
        placer = Placer(lambda: self._sources, _NONE_TAKEN if taken is None else taken)
        try:
            return self._validated(written, placer)
        except ParseError:
            tidied = Tidier(leaves_scalars=output.check_data is None).read(written.data, output.shape)[0]
            if tidied is written.data:
                raise
            refuse_impostor(tidied, output.shape, output.schema)
            return self._validated(WrittenValue(dumps(tidied).decode(), tidied), placer)
        finally:
            if taken is not None and placer.used:
                taken.update(placer.used)

    def _validated(self, written: WrittenValue, placer: Placer) -> Checked:
        output = self.output
        try:
            if output.check_data is None:
                value = placer.during(lambda: self._by_pydantic(written.text))
            else:
                output.check_data(value := written.data)
        except ValidationError as error:
            raise ParseError(f"the answer is invalid: {describe_faults(error)}") from None
        except ParseError:
            raise
        except Exception as error:
            # The class name only, since `reask` sends this on, and an exception's text can hold secrets.
            raise ParseError(f"the answer is invalid: checking it raised {type(error).__name__}") from error
        if output.has_dates:
            refuse_bare_digits(written.data, output.shape, value)
        if output.has_optional_object:
            self._refuse_unrelated(written)
        return Checked(value, written.data)

    def _by_pydantic(self, text: str, **keywords: Any) -> Any:
        return self.output.adapter.validate_json(text, context=self._instruct and self._instruct.context, **keywords)

    def _refuse_unrelated(self, written: WrittenValue) -> None:
        """Refuse an object with only unknown keys, which a type with no required field would turn into its defaults."""
        if not (unrelated := list(unrelated_objects(written.data, [self.output.shape]))):
            return
        unread = None if self.output.check_data else self._unread_keys(written.text)
        for each in unrelated:
            if unread is None or each.keys() <= unread:
                raise ParseError(f"the answer is invalid: none of the keys {[*each][:10]} was asked for")

    def _unread_keys(self, text: str) -> set[object]:
        """Ask pydantic which keys it passes over, since aliases and validators may read keys that the schema lacks."""
        try:
            Placer(lambda: self._sources, _NONE_TAKEN).during(lambda: self._by_pydantic(text, extra="forbid"))
        except ValidationError as error:
            return {each["loc"][-1] for each in error.errors() if each["type"] in _UNREAD}
        return set()
