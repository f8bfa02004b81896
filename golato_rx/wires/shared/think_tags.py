"""Separates the thinking that a server leaves in the answer's text, between tags."""

from collections.abc import Callable

from golato_rx.state.reply import Reply

_TAGS = {"<think>": "think", "<thought>": "thought"}
_STARTS = frozenset(tag[:end] for tag in _TAGS for end in range(len(tag)))


class ThinkTags:
    """A writer that gives a `Reply` a response's text, and a leading `<think>` or `<thought>` block as thinking.

    Give each delta to `write`, and call `flush` before a call begins and at the end. A block that is never closed is
    all thinking. The part's continuity is `{"tag": name}`.
    """

    __slots__ = ("_blank", "_has_thought", "_held", "_is_blank", "_reply", "_tag", "write")

    def __init__(self, reply: Reply) -> None:
        self._reply = reply
        self._blank: list[str] = []  # White space, which counts only if more follows it.
        self._held = ""  # What may be the start of a tag.
        self._tag = ""  # The name of the open block.
        self._has_thought = False
        self._is_blank = True  # No block is open, or it holds only white space so far.
        # Once the answer has begun, this is `reply.text` itself.
        self.write: Callable[[str], None] = self._before_answer

    def flush(self) -> None:
        """Write what was held back."""
        if self._tag:
            self._think(self._held)
        elif self.write == self._before_answer:
            self._begin_answer(self._held)
        self._held = ""

    def _before_answer(self, delta: str) -> None:
        text, self._held = self._held + delta, ""
        if not self._is_blank and "<" not in text:  # This is true of nearly every delta of a block.
            self._reply.thinking(text, {"tag": self._tag})
            return
        while text:
            text = self._inside(text) if self._tag else self._outside(text)

    def _outside(self, text: str) -> str:
        """Read text outside a block, and return what follows an opening tag."""
        rest = text.lstrip()
        self._blank.append(text[: len(text) - len(rest)])
        for tag, name in _TAGS.items():
            if rest.startswith(tag):
                self._tag, self._has_thought = name, True
                self._blank.clear()
                return rest[len(tag) :]
        if rest in _STARTS:
            self._held = rest
        else:
            self._begin_answer(rest)
        return ""

    def _inside(self, text: str) -> str:
        """Read text inside a block, and return what follows the closing tag."""
        closing = f"</{self._tag}>"
        thought, is_closed, rest = text.partition(closing)
        if not is_closed and (last := text.rfind("<")) >= 0 and closing.startswith(text[last:]):
            thought, self._held = text[:last], text[last:]
        self._think(thought)
        if is_closed:
            self._tag, self._is_blank = "", True
        return rest

    def _think(self, thought: str) -> None:
        """Write a piece of thinking. A model that was told not to think writes a blank block, which makes no part."""
        self._blank.append(thought)
        self._is_blank = self._is_blank and not thought.strip()
        if not self._is_blank:
            self._reply.thinking("".join(self._blank), {"tag": self._tag})
            self._blank.clear()

    def _begin_answer(self, text: str) -> None:
        self.write = self._reply.text
        blank = "".join(self._blank)
        if self._has_thought:  # Only the first line's indentation belongs to the answer.
            blank = blank.rpartition("\n")[2] if text and "\n" in blank else ""
        self.write(blank + text)
        self._blank.clear()
