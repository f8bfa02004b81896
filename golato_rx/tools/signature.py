"""Turning a function's parameters into a JSON schema, and JSON arguments into a call to it."""

import inspect
from collections.abc import Callable
from inspect import Parameter
from typing import Annotated, Any

import docstring_parser
from pydantic import BaseModel, ConfigDict, Field, PydanticUserError, ValidationError, create_model
from pydantic.fields import FieldInfo

from golato_rx.tools.parameters import Hidden, annotated_note, parameters_of, source_of
from golato_rx.values.errors import OptionsError, ToolError
from golato_rx.values.jsontext import Json, dumps
from golato_rx.values.schema import describe_faults, schema_of


class ToolSignature:
    """A function's schema and validator. It holds no reference to the function, so that a weak cache can keep it."""

    def __init__(self, function: Callable[..., Any], name: str) -> None:
        self.description, notes = _read_docstring(source_of(function))
        try:
            parameters = parameters_of(function)
            self._parameters = [each for each in parameters if each.kind is not Parameter.VAR_KEYWORD]
            self._model = self._build_model(notes, takes_more=len(parameters) > len(self._parameters))
            self.schema = schema_of(self._model)
        except (PydanticUserError, NameError, TypeError, ValueError) as error:
            raise OptionsError(f"tool {name!r} has a parameter that JSON cannot describe: {error}") from error
        self.schema.pop("title", None)

    def _build_model(self, notes: dict[str, str], takes_more: bool) -> type[BaseModel]:
        # Fields go by position and alias, since a parameter may be called `_id`, `json` or `model_config`.
        fields: dict[str, Any] = {}
        for index, each in enumerate(self._parameters):
            if each.annotation is not Hidden:
                note = notes.get(each.name) or annotated_note(each.annotation)
                described: dict[str, Any] = {"description": note} if note else {}
                annotation = Annotated[each.annotation, Field(validation_alias=each.name, **described)]  # type: ignore[name-defined]
                fields[f"p{index}_"] = (annotation, ... if each.default is Parameter.empty else each.default)
        return create_model("Arguments", __config__=ConfigDict(extra="allow" if takes_more else "forbid"), **fields)

    def validate(self, arguments: Json) -> dict[str, Any]:
        """Give the values that the function would get, by name and with its defaults, or raise a `ToolError`."""
        try:
            valid = self._model.model_validate_json(dumps(arguments))
        except ValidationError as error:
            raise ToolError(f"Invalid arguments: {describe_faults(error)}", type="invalid_arguments") from None
        values = dict(valid.model_extra or {})
        for index, each in enumerate(self._parameters):
            if each.annotation is Hidden:
                continue
            if each.name in arguments or each.default is Parameter.empty or isinstance(each.default, FieldInfo):
                values[each.name] = getattr(valid, f"p{index}_")
            else:
                values[each.name] = each.default  # The function's own object, not pydantic's copy of it.
        return values

    def refused(self, arguments: Json) -> set[object]:
        """Give the names of the arguments that are at fault."""
        try:
            self._model.model_validate_json(dumps(arguments))
        except ValidationError as error:
            return {each["loc"][0] for each in error.errors(include_input=False) if each["loc"]}
        except Exception:  # A validator broke, and did not say on which. Blank text may well be valid.
            return {name for name, value in arguments.items() if value != ""}
        return set()

    def bind(self, values: dict[str, Any], context: Hidden) -> tuple[list[Any], dict[str, Any]]:
        """Turn validated values into the positional and keyword arguments of a call."""
        positional, keywords = [], dict(values)
        for each in self._parameters:
            if each.kind is Parameter.POSITIONAL_ONLY:
                positional.append(context if each.annotation is Hidden else keywords.pop(each.name))
            elif each.annotation is Hidden:
                keywords[each.name] = context
        return positional, keywords


def _read_docstring(source: Callable[..., Any]) -> tuple[str, dict[str, str]]:
    text = inspect.getdoc(source) or ""
    parsed = docstring_parser.parse(text)
    notes = {each.arg_name: each.description for each in parsed.params if each.description}
    if not notes:
        return text, {}
    returns = f"\n\nReturns: {parsed.returns.description}" if parsed.returns and parsed.returns.description else ""
    return (parsed.description or "").strip() + returns, notes
