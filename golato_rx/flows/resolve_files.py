"""Deferred files, resolved for each request while the history keeps the reference."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from typing import TypeAlias

from reactivex import Observable

from golato_rx.flows.flow import TRANSPARENT, Flow
from golato_rx.models.model import Model
from golato_rx.reactive.listeners import log
from golato_rx.reactive.threads import call_off_loop
from golato_rx.values.checks import check_callable, check_model
from golato_rx.values.errors import ModelError, UnsupportedRequest
from golato_rx.values.events import StepEvent
from golato_rx.values.files import File
from golato_rx.values.messages import Content, Message, ToolMessage, ToolResult, UserMessage
from golato_rx.values.request import Request

FileResolver: TypeAlias = Callable[[File], File | Awaitable[File]]


def resolve_files(model: Model, file_resolver: FileResolver) -> Model:
    """Give the model `file_resolver(file)`, sync or async, in place of each deferred file."""
    check_model(model)
    check_callable("file_resolver", file_resolver)
    return Flow(_ResolveFiles(model, file_resolver), (model,), TRANSPARENT)


@dataclass(frozen=True, slots=True)
class _ResolveFiles:
    model: Model
    resolver: FileResolver

    def __call__(self, request: Request) -> Observable[StepEvent] | Awaitable[Observable[StepEvent]]:
        files = {id(file): file for message in request.messages for file in message.derived("deferred", _deferred)}
        return self._resolved(request, files) if files else self.model(request)

    async def _resolved(self, request: Request, files: dict[int, File]) -> Observable[StepEvent]:
        try:
            async with asyncio.TaskGroup() as group:
                tasks = {key: group.create_task(self._resolve(file)) for key, file in files.items()}
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from errors.exceptions[0].__cause__
        found = {key: task.result() for key, task in tasks.items()}
        return self.model(replace(request, messages=[_swapped(message, found) for message in request.messages]))

    async def _resolve(self, file: File) -> File:
        try:
            found = await call_off_loop(self.resolver, file)
        except ModelError:
            raise
        except Exception as error:
            log.exception("file_resolver failed")
            raise UnsupportedRequest(f"file_resolver raised {type(error).__name__} for {file!r}") from error
        if not isinstance(found, File) or found.ref is not None:
            raise UnsupportedRequest(f"file_resolver must return a File with data or a URL for {file!r}")
        return replace(found, name=found.name or file.name)


def _deferred(message: Message) -> list[File]:
    holders = message.results if isinstance(message, ToolMessage) else (message,)
    return [part for each in holders for part in each.parts if isinstance(part, File) and part.ref is not None]


def _swapped(message: Message, found: dict[int, File]) -> Message:
    def swap(holder: UserMessage | ToolResult) -> tuple[Content, ...]:
        return tuple(found.get(id(part), part) for part in holder.parts)

    if not message.derived("deferred", _deferred):
        return message
    if isinstance(message, ToolMessage):
        return replace(message, results=tuple(replace(each, content=swap(each)) for each in message.results))
    return UserMessage(swap(message)) if isinstance(message, UserMessage) else message
