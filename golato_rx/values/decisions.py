"""How a tool says that its call must wait, and the decisions that end the wait."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, TypeAlias

from golato_rx.values.checks import check_json_object, require
from golato_rx.values.errors import ToolError
from golato_rx.values.jsontext import dumps, loads, well_formed_data
from golato_rx.values.messages import ToolCall, ToolResult
from golato_rx.values.read_only import read_only
from golato_rx.values.tool_results import as_result


class Pending(Exception):
    """A tool raises this when it has asked a person, a browser or another system, and its result will come later.

    The run pauses until the call gets a `gx.Answer`. `data` is JSON data for the application, which finds it in
    `result.pending`. It reaches no model and no browser.
    """

    def __init__(self, data: Any = None) -> None:
        check_json_object("the data of Pending", {"data": data})
        super().__init__()
        self.data: Any = read_only(loads(dumps(data)))  # It is then the same before and after it was stored.


@dataclass(frozen=True, slots=True)
class Deny:
    """The decision that a call does not run, or gets no answer. The model reads `reason`."""

    reason: str

    def __post_init__(self) -> None:
        require(isinstance(self.reason, str), "the reason of Deny", "text", self.reason)


@dataclass(frozen=True, slots=True)
class Edit:
    """The decision to run a call with `arguments` in place of its own. They are validated, and show in the history."""

    is_for: ClassVar[str] = "approval"
    arguments: Mapping[str, Any] = field(hash=False)

    def __post_init__(self) -> None:
        check_json_object("the arguments of Edit", self.arguments)
        object.__setattr__(self, "arguments", read_only(well_formed_data(dict(self.arguments))))


@dataclass(frozen=True, slots=True)
class Answer:
    """The decision that gives a `Pending` call its result, as if the tool had returned `value`.

    `result` is what the model will read, without the call's id and name. It can be stored, and be given as `value`.
    """

    is_for: ClassVar[str] = "answer"
    value: Any = field(compare=False)
    result: ToolResult = field(init=False, repr=False)

    def __post_init__(self) -> None:
        value = self.value
        if isinstance(value, ToolError):
            require(not value.fatal, "the error of an Answer", "one that the model can read, and not fatal", value)
            value = ToolResult("", "", str(value), is_error=True)
        still_waits = isinstance(value, Pending) or (isinstance(value, ToolResult) and value.waiting)
        require(not still_waits, "an Answer", "a result (to go on waiting, give no decision)", value)
        object.__setattr__(self, "result", as_result(ToolCall("", "", None), value))


Approval: TypeAlias = bool | Deny | Edit | Answer
"""A decision on a call that waits. `True` approves it, and `False` denies it."""
