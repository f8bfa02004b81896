"""Sends one answer of a stored chat, from its log."""

from collections.abc import AsyncGenerator, AsyncIterator, Callable
from contextlib import aclosing

from reactivex import Observable

from golato_rx.conversation.logged import Logged, Rewound
from golato_rx.integrations.ai_sdk.log_entries import answer_id_of, begins_run, prompt_of, write_entry
from golato_rx.integrations.ai_sdk.message_writer import MessageWriter
from golato_rx.integrations.ai_sdk.settings import WriterSettings
from golato_rx.integrations.ai_sdk.stream import log_failure
from golato_rx.reactive.bridge import from_async
from golato_rx.values.errors import Aborted, ParseError
from golato_rx.values.results import Err, Ok


class NoAnswerYet(Exception):
    """The log raises this where the chat has paused, so that nothing more is coming until somebody decides."""


def answer_stream(
    log: Callable[[], AsyncGenerator[Logged, None]],
    settings: WriterSettings,
    client_has: int = 0,
    goes_on: Callable[[Logged], bool] = lambda _: False,
) -> Observable[str]:
    """Give the frames of the UI message that begins with the first entry of `log`.

    Entries up to the position `client_has` are not sent. A result ends the message, unless it `goes_on` after that one.
    """

    async def frames() -> AsyncIterator[str]:
        written: list[str] = []
        writer, has_started, is_running = MessageWriter(written.append, settings), False, False
        error: Exception | None = Aborted("the conversation was deleted, or the message was taken back")
        try:
            async with aclosing(log()) as entries:
                async for entry in entries:
                    if not has_started:
                        writer.start(answer_id_of(entry))
                        prompt = entry.takes and entry.takes.position
                        yield written.pop()
                    write_entry(entry, writer)
                    if prompt in [each.position for each in entry.refused]:
                        writer.mark(refused=True)
                    # An `Err` outside a run only says that an early answer was of the wrong kind.
                    is_result = is_running and isinstance(entry.event, Ok | Err)
                    is_running = (is_running or not has_started or begins_run(entry)) and not is_result
                    is_end = (is_result or isinstance(entry.event, Rewound)) and not goes_on(entry)
                    if is_end or (has_started and prompt_of(entry)):
                        error = writer.failure
                        log_failure(error if isinstance(error, ParseError) else None)  # The chat logs the others.
                        break
                    has_started = True
                    for frame in written if entry.position > client_has else ():
                        yield frame
                    written.clear()
        except NoAnswerYet:
            if not has_started:
                writer.start(None)
            error = None
        except Exception as fault:
            log_failure(error := fault)
        if error is None:
            writer.keep_client_from_posting()
        writer.end(error)
        for frame in written:
            yield frame

    return from_async(frames)
