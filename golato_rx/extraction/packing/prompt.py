"""The request for a pack of rows: its prompt, its schema and its output limit."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Annotated, Any, cast

from pydantic import SkipValidation
from typing_extensions import TypeAliasType, TypedDict

from golato_rx.extraction.defaults import options_for
from golato_rx.extraction.replay import provider_tools_of, tools_of
from golato_rx.flows.batches.batched import Batched
from golato_rx.flows.flow import flows_in, models_in
from golato_rx.models.model import Model, NamedModel
from golato_rx.runs.params import Params
from golato_rx.state.estimate import estimate_tokens
from golato_rx.structured.examples import example_turn
from golato_rx.structured.instruct import Instruct
from golato_rx.structured.json_schema import with_references
from golato_rx.structured.output import output_for
from golato_rx.values.errors import OptionsError
from golato_rx.values.jsontext import Json, dumps
from golato_rx.values.messages import Content, Message, UserMessage, as_messages
from golato_rx.values.request import NO_OPTIONS, Options, Request

_INTRODUCTION = (
    "Do this task for each row separately. A row is a line with an id and then {} as JSON. "
    "Answer with one JSON object that has each row's answer under its id.\n\nTask:\n"
)
_ROWS = "Rows:\n"
_OTHER_LINE_BREAKS = re.compile("[\x85\u2028\u2029]")  # JSON escapes all the others.
_ANSWER = "Answer"


def ids_for(count: int, letter: str = "r") -> list[str]:
    """Give the ids of a pack's rows. They count within the pack, so full packs have one schema."""
    return [f"{letter}{number}" for number in range(1, count + 1)]


class PackPrompt:
    """Writes the packs of one job, which hold up to `size` rows. Building it refuses a job that cannot be packed.

    The task is the job's prompt with its slots left open. Each row is then one line of JSON, which its text cannot end.
    Examples are one earlier turn in that form. `start` is the text with which every pack's prompt begins.
    """

    def __init__(self, size: int, model: Model, instruct: object, params: Params) -> None:
        if not isinstance(instruct, Instruct):
            raise OptionsError("pack needs one gx.Instruct for all rows, and not a function that makes one for each")
        if obstacle := _obstacle(model, params):
            raise OptionsError(f"pack cannot be used with {obstacle}")
        self.size, self._model, self._output, self._options = size, model, instruct.output, params.get("options")
        self._slots = [name for name in instruct.slots if name not in instruct.variables]
        self._outputs: dict[int, Any] = {}
        written = {name: "{{" + name + "}}" for name in self._slots}
        what = f"the value of {written[self._slots[0]]}" if len(written) == 1 else "the values of the task's {{slots}}"
        self.task = instruct.fill(**written).render()
        task, *material = self.task.parts
        parts = _joined([f"{_INTRODUCTION.format(what)}{task}", *material, _ROWS])
        self._earlier: tuple[Message, ...] = as_messages(params.get("messages") or ())
        if examples := instruct.examples:
            ids = ids_for(len(examples), "e")
            asked = _with_rows(parts, ids, [self.line_for(each.values) for each in examples])
            answers = dumps({id: each.answer for id, each in zip(ids, examples, strict=True)}).decode()
            self._earlier, parts = (*example_turn(1, asked, answers), *self._earlier), [_ROWS]
        self._parts, self.start = parts, str(parts[0])
        request = Request((*self._earlier, UserMessage(tuple(parts))), params.get("system"), output=self.output(size))
        self.common_length = 4 * estimate_tokens(request)  # The characters that a pack has besides its rows.

    def line_for(self, values: Mapping[str, str]) -> str:
        """Write the values of one row's slots."""
        own = {name: values[name] for name in self._slots if name in values}
        line = dumps(own.get(self._slots[0]) if len(self._slots) == 1 else own).decode()
        return line if line.isascii() else _OTHER_LINE_BREAKS.sub(lambda found: f"\\u{ord(found[0]):04x}", line)

    def message(self, lines: Sequence[str]) -> UserMessage:
        return _with_rows(self._parts, ids_for(len(lines)), lines)

    def output(self, count: int) -> Any:
        """Give the type of a pack's answer. It checks only the ids: each row checks its own answer, in its context."""
        if count not in self._outputs:
            make = _schema_of_pack if isinstance(self._output, dict) else _type_of_pack
            self._outputs[count] = make(self._output, ids_for(count))
        return self._outputs[count]

    def params(self, count: int, of_a_row: Params) -> Params:
        """Give the parameters of a pack's run. It has no re-asks, since a row with a bad answer is asked for alone."""
        options = self._options or NO_OPTIONS
        if limit := _output_limit(self._model, options):
            options = replace(options, max_output_tokens=limit * count)
        return {**of_a_row, "messages": self._earlier, "reasks": 0, "options": options_for(self._model, options)}


def _obstacle(model: Model, params: Params) -> str | None:
    """Name what a job has that works on one row's answer, and so not on a pack's."""
    if tools_of(params) or provider_tools_of(params):
        return "tools, whose calls would belong to no one row"
    for flow in flows_in(model):
        if isinstance(flow, Batched):
            return "batched, where asking for a row again would take another day"
        if flow.chooses:
            return "vote or cascade, which would choose among whole packs and not among one row's answers"
        if flow.check is not None:
            return "validate, whose check would get a whole pack's answer. Use a validator of the output type"
    return None


def _output_limit(model: Model, options: Options) -> int | None:
    own = [each.info.options.max_output_tokens for each in models_in(model) if isinstance(each, NamedModel)]
    return options.max_output_tokens or max(filter(None, own), default=None)


def _joined(parts: Iterable[Content]) -> list[Content]:
    """Join neighbouring texts, so that one cache mark covers them."""
    joined: list[Content] = []
    for part in parts:
        if isinstance(part, str) and joined and isinstance(joined[-1], str):
            joined[-1] += f"\n\n{part}"
        else:
            joined.append(part)
    return joined


def _with_rows(parts: Sequence[Content], ids: Sequence[str], lines: Sequence[str]) -> UserMessage:
    rows = "\n".join([f"{id}: {line}" for id, line in zip(ids, lines, strict=True)])
    return UserMessage((*parts[:-1], f"{parts[-1]}{rows}"))


def _type_of_pack(output: Any, ids: list[str]) -> Any:
    """Make a pack's type. A row's stands once in its `$defs`, where pydantic puts object classes and aliases."""
    answer: Any = Annotated[output, SkipValidation]
    if not isinstance(output, type) or output_for(output).is_wrapped:
        answer = cast(Any, TypeAliasType)(_ANSWER, answer)
    return TypedDict("Answers", dict.fromkeys(ids, answer))  # type: ignore[operator]


def _schema_of_pack(output: Json, ids: list[str]) -> Json:
    name = _ANSWER
    while name in output.get("$defs", ()):
        name += "_"

    def moved(reference: str) -> str:
        return (
            f"#/$defs/{name}{reference[1:]}" if re.match(r"#(\Z|/(?!\$defs/|definitions/))", reference) else reference
        )

    answer = with_references(output, moved)
    at_root = {key: answer.pop(key) for key in ("$schema", "$id", "$defs", "definitions") if key in answer}
    at_root["$defs"] = at_root.get("$defs", {}) | {
        name: {"type": "object"} | answer if "properties" in answer else answer
    }
    properties = {id: {"$ref": f"#/$defs/{name}"} for id in ids}
    return {"type": "object", "properties": properties, "required": ids, "additionalProperties": False} | at_root
