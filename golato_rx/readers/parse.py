"""The operator that reads a typed value from a result's last message."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar, overload

from reactivex import Observable, operators
from typing_extensions import TypeForm

from golato_rx.structured.answer import read_answer
from golato_rx.structured.checker import Checker, output_of
from golato_rx.structured.instruct import Instruct
from golato_rx.values.errors import ParseError
from golato_rx.values.messages import AssistantMessage
from golato_rx.values.results import Err, Ok, Result, outcome_of
from golato_rx.values.waiting import paused_error

T = TypeVar("T")


@overload
def parse(output: Instruct[T]) -> Callable[[Observable[Result[AssistantMessage]]], Observable[Result[T]]]: ...
@overload
def parse(output: dict[str, Any]) -> Callable[[Observable[Result[AssistantMessage]]], Observable[Result[Any]]]: ...
@overload
def parse(output: TypeForm[T]) -> Callable[[Observable[Result[AssistantMessage]]], Observable[Result[T]]]: ...
def parse(output: Any) -> Callable[[Observable[Result[AssistantMessage]]], Observable[Result[Any]]]:
    """Make an operator that parses a `Result`'s answer as `output`, even amid code fences, prose and think blocks.

    An answer that is cut, ambiguous or invalid gives an `Err` with a `ParseError`. `output` is a type, a JSON Schema,
    or an `Instruct`, which also brings its context and the sources of its quotes.
    """
    return operators.map(parser(output))


def parser(output: Any) -> Callable[[Result[AssistantMessage]], Result[Any]]:
    """Give `parse` as a plain function, from one result to the parsed one."""
    wanted = output_of(output)

    def parsed(result: Result[AssistantMessage]) -> Result[Any]:
        if isinstance(result, Err):
            return result
        if result.pending:
            return Err(paused_error([each.call for each in result.pending]), **outcome_of(result))
        try:
            return Ok(read_answer(result.final, Checker(wanted, output, result.history)), **outcome_of(result))
        except ParseError as error:
            return Err(error, **outcome_of(result))

    return parsed
