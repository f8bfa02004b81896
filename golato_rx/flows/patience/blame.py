"""Telling a bad request from one that met an outage, by what became of the requests sent after it.

An error cannot tell the two apart. The success of a later request can, but only in part, since an outage may have ended
between the two. So a request is sent again after each such success, and it fails for good only when a try fails
after enough of them.
"""

import math
from dataclasses import dataclass
from fractions import Fraction

from golato_rx.values.errors import ConnectionFailed, ModelError, ProviderError, RateLimited

# A request that is sent this many seconds after a failure, or fewer, has probably met the provider in the same state.
SAME_MOMENT = 0.25
_UNAVAILABLE_STATUSES = (502, 503, 529)


def _successes_needed(was_at_same_moment: bool, failed_alone: bool) -> int:
    """Give how many later successes of this kind it takes to put all the blame on a request.

    Two things speak against an outage: that the success was sent at the moment of the failure, and that no other
    request was failing. With both, one success is enough. With neither, it is just what the end of an outage looks
    like, and only a long row of them counts. The numbers are tuned, not derived: smaller ones lose good requests when
    outages follow one another, and larger ones send a bad request more often.
    """
    if was_at_same_moment:
        return 1 if failed_alone else 2
    return 3 if failed_alone else 12


def is_unavailable(error: ModelError) -> bool:
    """Whether an error says that the provider takes no request just now, whatever the request holds."""
    status = error.status if isinstance(error, ProviderError) else None
    return isinstance(error, ConnectionFailed | RateLimited) or status in _UNAVAILABLE_STATUSES


@dataclass(slots=True, eq=False)
class Failures:
    """The failures of one request, and the evidence that they are its own fault.

    The tries of all requests are numbered in the order of sending, so a number also says what was sent before what.
    """

    sent_before_first: int  # How many tries had been sent, of any request, when this one first failed.
    successes_before: int  # How many requests had succeeded by then.
    sent_before_last: int = 0  # How many tries had been sent when it last failed.
    last_at: float = 0
    last_took: float = 0  # The seconds from the sending of its last failed try to the failure.
    count: int = 0
    failed_alone: bool = True  # No other request has been failing at the same time.
    blame: Fraction = Fraction(0)  # At 1, the request is at fault if it fails once more.
    overtaken_by: float = math.inf  # The lowest number of a success that was sent after its first failure.
    answered_control: float = math.inf  # The number of a control that was answered after this request had failed.

    def add(self, tries_sent: int, sent_at: float, now: float) -> None:
        self.count += 1
        self.sent_before_last, self.last_at, self.last_took = tries_sent, now, now - sent_at

    def note_success(self, number: int) -> None:
        if number > self.sent_before_first:
            self.overtaken_by = min(self.overtaken_by, number)

    def is_same_moment(self, sent_at: float) -> bool:
        """Whether a try that was sent then went out together with the last failure."""
        return sent_at <= self.last_at + SAME_MOMENT

    def add_blame(self, success_sent_at: float) -> None:
        """Count the success of a request that was sent after this one's last try."""
        self.blame += Fraction(1, _successes_needed(self.is_same_moment(success_sent_at), self.failed_alone))

    def is_at_fault(self, failed_try: int, max_retries: int) -> bool:
        """Whether the request need not wait to be judged, now that its try of the number `failed_try` has failed."""
        # Only a success between two of its tries counts. One that was sent after the last may follow an outage's end.
        others_succeeded = self.failed_alone and self.overtaken_by < failed_try
        spent_its_retries = self.count == max_retries + 1
        return (others_succeeded and spent_its_retries) or self.blame >= 1 or failed_try > self.answered_control
