"""The fields of an answer that can be scored, and reading a label as the type of one."""

import contextlib
import dataclasses
import functools
import types
import typing
from collections.abc import Callable, Iterator, Mapping
from typing import Annotated, Any

from pydantic import BaseModel, RootModel
from typing_extensions import get_type_hints, is_typeddict

from golato_rx.structured.answer import read_text
from golato_rx.structured.checker import Checker
from golato_rx.structured.examples import as_data, validated_as_written
from golato_rx.structured.output import Output, output_for
from golato_rx.values.errors import ParseError
from golato_rx.values.jsontext import dumps, loads

WHOLE_ANSWER = "answer"  # The one field of an answer that is no object, as its column is named too.
NULL = "null"


class Field:
    """One field of the answer. With no `name`, it is the whole answer."""

    def __init__(self, name: str | None, kind: Any) -> None:
        self._name, self._kind = name, kind

    @functools.cached_property
    def _output(self) -> Output:
        return output_for(self._kind)

    def value_in(self, answer: Any) -> Any:
        if self._name is None or answer is None:
            return answer
        return answer.get(self._name) if isinstance(answer, Mapping) else getattr(answer, self._name)

    def read_label(self, label: Any, row: object) -> Any:
        """Read JSON data or a cell's text as this field's type, as leniently as an answer, or raise a `ParseError`."""
        fault = None
        for data in _readings(label):
            try:
                return validated_as_written(data, self._output, row)
            except ParseError as error:
                fault = fault or error
        with contextlib.suppress(ParseError):  # Such as `Positive` for `positive`.
            return read_text(label if isinstance(label, str) else dumps(label).decode(), Checker(self._output)).value
        raise ParseError(str(fault))


def _readings(label: Any) -> Iterator[Any]:
    """Yield what a label may mean, the likeliest first. Text may hold JSON, and a number may stand for text."""
    if isinstance(label, float) and label.is_integer():  # In pandas, a column of integers with a blank has floats.
        label = int(label)
    if not isinstance(label, str):
        yield label
        yield dumps(label).decode()
        return
    if (label := label.strip()) == NULL:
        yield None
    yield label
    with contextlib.suppress(ValueError):
        yield loads(label)


def is_same(answer: Any, label: Any, same: Callable[[Any, Any], object] | None) -> bool:
    """Compare a field's answer with its label, by `same` if there is one. A `Quote` is equal to one of equal text."""
    if same is None:
        return bool(answer == label) or _data_of(answer) == _data_of(label) or _is_written_as(answer, label)
    try:
        return bool(same(answer, label))
    except (TypeError, AttributeError):
        if answer is None or label is None:  # A function such as `abs(a - b) < 1` need not think of those.
            return answer is label
        raise


def _is_written_as(answer: object, label: object) -> bool:
    """Whether a label of text spells the answer. A cell cannot show spaces around it, nor tell 5 from the text "5"."""
    if not isinstance(label, str):
        return False
    if isinstance(answer, str):
        return answer.strip() == label.strip()
    return isinstance(answer, int | float) and any(each == answer for each in _readings(label))


def _data_of(value: object) -> object:
    try:
        return as_data(value)
    except ValueError:
        return value


def fields_of(output: Any) -> dict[str, Field]:
    """Give the top-level fields of an output type or a JSON Schema, by name."""
    kinds = _kinds_in_schema(output_for(output)) if isinstance(output, dict) else _kinds_in_type(output)
    return {name: Field(name, kind) for name, kind in kinds.items()} or {WHOLE_ANSWER: Field(None, output)}


def _kinds_in_schema(output: Output) -> dict[str, Any]:
    shared = {key: output.schema[key] for key in ("$defs", "definitions", "$schema") if key in output.schema}
    properties = {} if output.is_wrapped else output.schema.get("properties", {})
    return {name: shared | {"allOf": [schema]} for name, schema in properties.items()}


def _kinds_in_type(kind: Any) -> dict[str, Any]:
    origin, arguments = typing.get_origin(kind), [each for each in typing.get_args(kind) if each is not type(None)]
    if origin is Annotated or (origin in (typing.Union, types.UnionType) and len(arguments) == 1):
        return _kinds_in_type(arguments[0])
    if isinstance(kind, type) and issubclass(kind, BaseModel) and not issubclass(kind, RootModel):
        computed = {name: each.return_type for name, each in kind.model_computed_fields.items()}
        return {name: each.rebuild_annotation() for name, each in kind.model_fields.items()} | computed
    return get_type_hints(kind) if dataclasses.is_dataclass(kind) or is_typeddict(kind) else {}
