"""The life of one submission: sent, confirmed or looked up, polled, and stored. Nothing here is ever sent twice."""

import asyncio
import contextlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

from golato_rx.flows.batches.api import BatchApi, BatchResults, Search, unexpected
from golato_rx.flows.batches.batch_file import BatchFile, Submission
from golato_rx.transport.request import HttpRequest
from golato_rx.values.errors import GolatoError, ModelError, ProviderError
from golato_rx.values.jsontext import WRONG_SHAPE

MOST_FAILURES = 20  # In a row. At the default `poll`, that outlasts an outage of nearly ten minutes.


@dataclass(frozen=True, slots=True)
class Submissions:
    """Sends batches through `api` and follows them, checking every `poll` seconds. `file` records each step."""

    api: BatchApi
    file: BatchFile
    poll: float

    async def submit(self, wanted: Callable[[], Mapping[str, HttpRequest]]) -> None:
        """Send the requests that the file does not have. After an error, it has them only if the batch may exist.

        `wanted` is asked after each wait, since a turn or an upload can take minutes, and people leave meanwhile.
        """
        file = self.file
        async with file.turn_to_submit():
            new = {key: each for key, each in wanted().items() if not (file.tag_of(key) or file.answer(key))}
            if not new:
                return
            with _reading_responses():
                tag, call = await self.api.prepare(new)
                if new.keys().isdisjoint(wanted()):
                    return
                file.begin(tag, list(new))
                try:
                    file.confirm(tag, await self.api.create(call))
                except ProviderError as error:
                    if error.status and 400 <= error.status < 500 and error.status not in (408, 409):
                        file.end(tag, {})  # Only a plain refusal proves that there is no batch.
                    raise

    async def follow(self, tag: str) -> BatchResults | None:
        """Wait for the results and store them. `None` means that the file no longer has this submission."""
        failures = absences = 0
        submission = self.file.submissions().get(tag)
        while submission:
            try:
                with _reading_responses():
                    if submission.batch is None:
                        # A provider can take a moment to list a new batch, so one look is no proof.
                        absences = await self._look_up(tag, absences)
                    elif ended := await self.api.collect(submission.batch):
                        answers = {key: each for key, each in ended.outcomes.items() if isinstance(each, bytes)}
                        self.file.end(tag, answers)
                        return ended
                failures = 0
            except ModelError as error:
                failures += 1
                if not error.retryable or failures == MOST_FAILURES:
                    error.args = (f"{error}. {_advice(submission)}",)
                    raise
            # If another thread or process ends the batch first, collect it all the same: failures are not stored.
            latest = self.file.submissions().get(tag, submission if submission.batch else None)
            if latest == submission:
                await asyncio.sleep(self.poll)
            submission = latest
        return None

    async def _look_up(self, tag: str, absences: int) -> int:
        """Confirm the submission, or drop it once it has been missing twice. Give how often it was missing."""
        async with self.file.turn_to_submit():
            known = self.file.submissions()
            if tag not in known or known[tag].batch:  # Whoever was sending it has had an answer meanwhile.
                return absences
            found = await self.api.find(tag, known[tag].size, {each.batch for each in known.values() if each.batch})
            if isinstance(found, str):
                self.file.confirm(tag, found)
            elif found is Search.NOT_THERE and absences:
                self.file.end(tag, {})
            return absences + (found is Search.NOT_THERE)


def _advice(submission: Submission) -> str:
    what = f"the batch {submission.batch}" if submission.batch else "a submission that was never confirmed"
    return (
        f"This was a check on {what}, which a rerun takes up again. If the provider has no such batch, "
        f"gx.batched(...).forget({submission.tag!r}) lets its {submission.size} requests be submitted anew"
    )


@contextlib.contextmanager
def _reading_responses() -> Iterator[None]:
    try:
        yield
    except GolatoError:
        raise
    except WRONG_SHAPE as error:
        raise unexpected(error) from None
