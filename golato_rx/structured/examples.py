"""The examples of an `Instruct`: answers that a user wrote, checked and put as a model would write them."""

import contextlib
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from pydantic_core import ValidationError, to_jsonable_python

from golato_rx.structured.output import WRAPPER_KEY, Output
from golato_rx.structured.quote import Placer, Quote
from golato_rx.values.errors import ParseError
from golato_rx.values.jsontext import dumps, loads
from golato_rx.values.messages import AssistantMessage, Message, Text, UserMessage
from golato_rx.values.schema import describe_faults

_ID_START = "example_"
_QUOTE_FIELDS = set(Quote.__dataclass_fields__)


class Example(NamedTuple):
    """One example. `values` is the text of each slot that it filled, `answer` is JSON data, and `turn` is as sent."""

    values: Mapping[str, str]
    answer: Any
    turn: tuple[UserMessage, AssistantMessage]


def example_turn(number: int, prompt: UserMessage, text: str) -> tuple[UserMessage, AssistantMessage]:
    return prompt, AssistantMessage((Text(text),), f"{_ID_START}{number}")


def without_examples(messages: Sequence[Message]) -> Sequence[Message]:
    """Leave out the turns of examples, which stand first."""
    count = 0
    while count + 1 < len(messages) and getattr(messages[count + 1], "id", "").startswith(_ID_START):
        count += 2
    return messages[count:] if count else messages


def answer_data(answer: object, output: Output, context: object) -> Any:
    """Give an example's answer as JSON data, or raise a `ParseError` if it is not of the type. It may be JSON text."""
    try:
        data = as_data(answer)
    except ValueError as error:
        raise ParseError(f"it cannot be written as JSON: {error}") from None
    try:
        validated_as_written(data, output, context)
    except ParseError:
        with contextlib.suppress(ParseError, ValueError):
            if isinstance(answer, str) and isinstance(data := loads(answer), dict | list):
                validated_as_written(data, output, context)
                return data
        raise
    return data


def answer_text(data: Any, output: Output) -> str:
    """Write an answer as the schema that the model sees asks for it."""
    return data if output.type is str else dumps({WRAPPER_KEY: data} if output.is_wrapped else data).decode()


def as_data(value: object) -> Any:
    """Turn a value into JSON data, in which each `Quote` is only its text."""
    return _with_plain_quotes(to_jsonable_python(value, by_alias=True, round_trip=True))


def _with_plain_quotes(data: Any) -> Any:
    if isinstance(data, dict) and data.keys() == _QUOTE_FIELDS:
        return data["text"]
    if isinstance(data, dict):
        return {key: _with_plain_quotes(each) for key, each in data.items()}
    return [_with_plain_quotes(each) for each in data] if isinstance(data, list) else data


def validated_as_written(data: Any, output: Output, context: object) -> Any:
    """Validate JSON data that a user wrote, and so look no `Quote` up. Invalid data is a `ParseError`."""
    if output.check_data is not None:
        output.check_data(data)
        return data
    try:
        return _AnyQuote(list, Counter()).during(lambda: output.adapter.validate_json(dumps(data), context=context))
    except ValidationError as error:
        raise ParseError(describe_faults(error)) from None
    except Exception as error:
        raise ParseError(f"checking it raised {error!r}") from error


class _AnyQuote(Placer):
    """Takes each quote as the whole of a text of its own."""

    def place(self, written: str) -> Quote:
        return Quote(written, 0, len(written))
