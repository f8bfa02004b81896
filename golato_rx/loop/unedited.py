"""Finding the messages of the history that a stage's edited copies stand for."""

import difflib
from collections.abc import Sequence

from golato_rx.values.messages import Message, UserMessage


def unedited(kept: Sequence[Message], edited: Sequence[Message], history: Sequence[Message]) -> list[Message]:
    """Give `kept`, with each message that it took from `edited` turned back into what `history` has in its place.

    `edited` is what the stages made of `history` for one request. A message that they added has no original, and is
    left out. One that they hid goes with the message after it.
    """
    stands_for: list[set[int]] = [set() for _ in edited]
    for copies, originals in _stretches(edited, history):
        for at in copies:
            stands_for[at].update(originals)
    restored: list[Message] = []
    taken: set[int] = set()
    end = len(edited)
    for message in reversed(kept):  # From the end, since one object may stand in several places.
        found = next((at for at in reversed(range(end)) if edited[at] is message), None)
        if found is None:
            restored.append(message)
        else:
            restored += [history[at] for at in sorted(stands_for[found] - taken, reverse=True)]
            taken |= stands_for[found]
            end = found
    return restored[::-1]


def _stretches(edited: Sequence[Message], history: Sequence[Message]) -> list[tuple[range, range]]:
    """Pair positions in `edited` with those in `history`: one with one where that is clear, or else several."""
    pairs: list[tuple[range, range]] = []
    matcher = difflib.SequenceMatcher(None, list(map(_key, edited)), list(map(_key, history)), autojunk=False)
    for _, start, stop, first, end in matcher.get_opcodes():
        if stop - start == end - first:
            pairs += [
                (range(start + at, start + at + 1), range(first + at, first + at + 1)) for at in range(end - first)
            ]
        elif start == stop:
            neighbour = min(start, len(edited) - 1)
            pairs.append((range(neighbour, neighbour + 1), range(first, end)))
        else:
            pairs.append((range(start, stop), range(first, end)))
    return pairs


def _key(message: Message) -> str:
    return f"user: {message.text}" if isinstance(message, UserMessage) else message.id
