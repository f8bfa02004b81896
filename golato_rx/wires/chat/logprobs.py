"""The probabilities of a chunk's tokens. They are parsed apart from the rest, and only when they were asked for."""

import msgspec


class _Token(msgspec.Struct, gc=False):
    logprob: float
    token: str = ""
    bytes: list[int] | None = None  # Only these are right where a character spans tokens.


class _Logprobs(msgspec.Struct, gc=False):
    content: list[_Token] | None = None
    # Together writes these two lists in its place.
    tokens: list[str] | None = None
    token_logprobs: list[float] | None = None


class _Choice(msgspec.Struct, gc=False):
    logprobs: _Logprobs | None = None


class _Chunk(msgspec.Struct, gc=False):
    choices: list[_Choice] | None = None


_decode = msgspec.json.Decoder(_Chunk).decode


def tokens_in(chunk: bytes) -> list[tuple[bytes, float]]:
    """List each token's bytes and logarithm. Malformed ones are left out, since the answer is good without them."""
    try:
        choices = _decode(chunk).choices
        if not (found := choices and choices[0].logprobs):
            return []
        if found.content is None:
            return list(zip(map(str.encode, found.tokens or ()), found.token_logprobs or (), strict=True))
        return [(bytes(each.bytes) if each.bytes else each.token.encode(), each.logprob) for each in found.content]
    except (ValueError, RecursionError):
        return []
