"""A function's parameters as a JSON schema, and JSON arguments as a call to it."""

import functools
import inspect
import typing
from collections.abc import Callable
from inspect import Parameter
from types import SimpleNamespace, UnionType
from typing import Annotated, Any

import docstring_parser
from pydantic import BaseModel, ConfigDict, Field, PydanticUserError, ValidationError, create_model
from pydantic.fields import FieldInfo

from golato_rx.tools.context import ToolContext
from golato_rx.values.errors import OptionsError, ToolError
from golato_rx.values.jsontext import Json, dumps
from golato_rx.values.schema import describe_faults, schema_of


class Signature:
    """Holds no reference to its function, so that a weak cache can keep it."""

    def __init__(self, function: Callable[..., Any], name: str) -> None:
        source = inspect.unwrap(function.func if isinstance(function, functools.partial) else function)
        self.description, notes = _read_docstring(source)
        try:
            self._parameters = _parameters(function, source)
            self._model = self._build_model(notes)
            self.schema = schema_of(self._model)
        except (PydanticUserError, NameError, TypeError, ValueError) as error:
            raise OptionsError(f"tool {name!r} has a parameter that JSON cannot describe: {error}") from error
        self.schema.pop("title", None)

    def _build_model(self, notes: dict[str, str]) -> type[BaseModel]:
        # Fields go by position and alias, since a parameter may be called `_id`, `json` or `model_config`.
        fields: dict[str, Any] = {}
        takes_more = False
        for index, each in enumerate(self._parameters):
            if each.kind is Parameter.VAR_KEYWORD:
                takes_more = True
            elif each.annotation is not ToolContext:
                note = {"description": notes[each.name]} if each.name in notes else {}
                annotation = Annotated[each.annotation, Field(validation_alias=each.name, **note)]  # type: ignore[name-defined]
                fields[f"p{index}_"] = (annotation, ... if each.default is Parameter.empty else each.default)
        return create_model("Arguments", __config__=ConfigDict(extra="allow" if takes_more else "forbid"), **fields)

    def bind(self, arguments: Json, context: ToolContext[Any]) -> tuple[list[Any], dict[str, Any]]:
        try:
            valid = self._model.model_validate_json(dumps(arguments))
        except ValidationError as error:
            raise ToolError(f"Invalid arguments: {describe_faults(error)}", type="invalid_arguments") from None
        positional, keywords = [], dict(valid.model_extra or {})
        for index, each in enumerate(self._parameters):
            if each.kind is Parameter.VAR_KEYWORD:
                continue
            if each.annotation is ToolContext:
                value = context
            elif each.name in arguments or each.default is Parameter.empty or isinstance(each.default, FieldInfo):
                value = getattr(valid, f"p{index}_")
            else:
                value = each.default  # The function's own object, not pydantic's copy of it.
            if each.kind is Parameter.POSITIONAL_ONLY:
                positional.append(value)
            else:
                keywords[each.name] = value
        return positional, keywords


def _parameters(function: Callable[..., Any], source: Callable[..., Any]) -> list[Parameter]:
    # What a partial has bound is the program's, and may be secret: the model neither sees nor sets it.
    bound = function.keywords if isinstance(function, functools.partial) else {}
    parameters = [each for each in inspect.signature(function).parameters.values() if each.name not in bound]
    if any(each.kind is Parameter.VAR_POSITIONAL for each in parameters):
        raise TypeError("*args has no name for the model to use")
    if bound and any(each.kind is Parameter.VAR_KEYWORD for each in parameters):
        raise TypeError("**kwargs would let the model replace what the partial has bound")
    written = {each.name: Any if each.annotation is Parameter.empty else each.annotation for each in parameters}
    names = getattr(source, "__globals__", None) or vars(inspect.getmodule(source) or typing)
    hints = typing.get_type_hints(SimpleNamespace(__annotations__=written), names, include_extras=True)
    return [each.replace(annotation=_context_or(hints[each.name])) for each in parameters]


def _context_or(hint: Any) -> Any:
    is_wrapper = typing.get_origin(hint) in (Annotated, UnionType, typing.Union)
    options = typing.get_args(hint) if is_wrapper else (hint,)
    return ToolContext if any((typing.get_origin(each) or each) is ToolContext for each in options) else hint


def _read_docstring(source: Callable[..., Any]) -> tuple[str, dict[str, str]]:
    text = inspect.getdoc(source) or ""
    parsed = docstring_parser.parse(text)
    notes = {each.arg_name: each.description for each in parsed.params if each.description}
    if not notes:
        return text, {}
    returns = f"\n\nReturns: {parsed.returns.description}" if parsed.returns and parsed.returns.description else ""
    return (parsed.description or "").strip() + returns, notes
