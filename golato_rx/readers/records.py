"""The operator that gives the elements of a list as the model writes them."""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar, overload

from reactivex import Observable
from typing_extensions import TypeForm

from golato_rx.reactive.link import linked
from golato_rx.readers.answer_text import AnswerText
from golato_rx.structured.checker import Checker
from golato_rx.structured.elements import Elements, Item
from golato_rx.structured.instruct import Instruct
from golato_rx.structured.output import Output, output_for
from golato_rx.values.checks import require
from golato_rx.values.events import Event
from golato_rx.values.records import Record, Rejected, Retracted
from golato_rx.values.waiting import paused_error

T = TypeVar("T")


@overload
def records(
    element: dict[str, Any], at: str | None = None, *, instruct: Instruct[Any] | None = None
) -> Callable[[Observable[Event]], Observable[Record[Any] | Rejected | Retracted]]: ...
@overload
def records(
    element: TypeForm[T], at: str | None = None, *, instruct: Instruct[Any] | None = None
) -> Callable[[Observable[Event]], Observable[Record[T] | Rejected | Retracted]]: ...
def records(
    element: Any, at: str | None = None, *, instruct: Instruct[Any] | None = None
) -> Callable[[Observable[Event]], Observable[Item]]:
    """Emit each element of the answer's list as soon as the model has finished writing it.

    `at` names the top-level field that holds the list. By default it is the first list. The JSON must start a line or a
    code fence, outside any think block, or else the stream ends with a `ParseError`. `instruct` brings its validation
    context, and the sources of its quotes.
    """
    require(isinstance(at, str | None), "at", "the name of a field", at)
    require(isinstance(instruct, Instruct | None), "instruct", "a gx.Instruct", instruct)
    wanted = output_for(element)
    return lambda run: linked(lambda: _Records(run, wanted, at, instruct))


class _Records(AnswerText):
    def __init__(self, run: Observable[Event], element: Output, at: str | None, instruct: Instruct[Any] | None) -> None:
        super().__init__(run)
        self._element = element
        self._instruct = instruct
        self._at = at
        self._has_emitted = False

    def restart(self) -> None:
        self._emit_all([Retracted()])
        self._elements = Elements(Checker(self._element, self._instruct, self.messages), self._at)

    def feed(self, delta: str) -> None:
        self._emit_all(self._elements.feed(delta))

    def finish(self) -> None:
        if self.pending:
            raise paused_error(self.pending)
        self._emit_all(self._elements.close())

    def on_error(self, error: Exception) -> None:
        self._emit_all(self._elements.cut())
        self.fail(error)

    def _emit_all(self, items: Iterable[Item]) -> None:
        for item in items:
            is_retraction = type(item) is Retracted
            if self._has_emitted or not is_retraction:
                self._has_emitted = not is_retraction
                self.emit(item)
