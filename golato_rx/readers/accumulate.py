"""The operators that fold a run's events into its result."""

from collections.abc import Callable
from typing import Any, TypeVar, overload

from reactivex import Observable
from typing_extensions import TypeForm

from golato_rx.reactive.cleanup import CancelledTasks
from golato_rx.reactive.link import ignore, linked
from golato_rx.readers.parse import parser
from golato_rx.state.guard import Guard
from golato_rx.state.one_run import one_run
from golato_rx.structured.instruct import Instruct
from golato_rx.values.events import Event
from golato_rx.values.messages import AssistantMessage
from golato_rx.values.results import Result

T = TypeVar("T")
Finish = Callable[[Result[AssistantMessage]], Result[Any]]


def accumulate() -> Callable[[Observable[Event]], Observable[Result[AssistantMessage]]]:
    """Emit one `Result` when the run ends. A failed run gives an `Err`, but any other exception fails the stream."""
    return lambda run: linked(lambda: Accumulation(one_run(run), None, ignore))


@overload
def with_result(output: None = None) -> Callable[[Observable[Event]], Observable[Event | Result[AssistantMessage]]]: ...
@overload
def with_result(output: dict[str, Any]) -> Callable[[Observable[Event]], Observable[Event | Result[Any]]]: ...
@overload
def with_result(output: Instruct[T]) -> Callable[[Observable[Event]], Observable[Event | Result[T]]]: ...
@overload
def with_result(output: TypeForm[T]) -> Callable[[Observable[Event]], Observable[Event | Result[T]]]: ...
def with_result(output: Any = None) -> Callable[[Observable[Event]], Observable[Any]]:
    """Pass a run's events on, and then emit its `Result`, parsed as `output` if that is given.

    A failed run gives an `Err`, and the stream completes.
    """
    finish = None if output is None else parser(output)
    return lambda run: linked(lambda: Accumulation(one_run(run), finish))


class Accumulation(Guard[Any]):
    """One subscription that folds a run and emits its result. The events go to `on_event`, or else are emitted too."""

    def __init__(
        self, run: Observable[Event], finish: Finish | None, on_event: Callable[[Event], None] | None = None
    ) -> None:
        super().__init__(run)
        self._finish = finish
        self._on_event = on_event

    def begin(self) -> None:
        self._give, self.emit = self.emit, self._on_event or self.emit
        self._cancelled = CancelledTasks()
        self._cancelled.watch(super().begin)

    def ended(self, error: Exception | None) -> None:
        """Give the result once no task of the run is left."""
        self._is_closing = True
        if self.upstream is not None:
            self.upstream.dispose()
        self._cancelled.when_ended(lambda: self.run_safely(self._give_result, error))

    def _give_result(self, error: Exception | None) -> None:
        failed = self.state.failed
        if error is not None and (failed is None or failed.error is not error):
            return self.fail(error)
        result = self.state.result()
        if not self.disposed:
            self._give(self._finish(result) if self._finish else result)
        return self.complete()

    def release(self) -> None:
        super().release()
        self._cancelled.stop_watching()
        self._give = self._on_event = ignore
