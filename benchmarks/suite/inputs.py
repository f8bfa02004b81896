"""The prompts, tools and types that every client is given."""

import random
from collections.abc import Iterator
from typing import Any

from pydantic import BaseModel

PROMPT = "Tell me about the harbour."
MAX_STEPS = 1_000
EXTRACT_CONCURRENCY = 16
JOB_CONCURRENCY = 200
POOL_MEMBERS = 4
BUDGET_DOLLARS = 1_000
FIND = "Find each sentence about a letter."
CHUNK_CHARACTERS = 8_000


class Person(BaseModel):
    name: str
    age: int
    city: str


class People(BaseModel):
    people: list[Person]


class Letter(BaseModel):
    signer: str
    age: int
    summary: str


async def measure(text: str) -> int:
    """Count the characters of a text."""
    return len(text)


def turns(count: int) -> list[tuple[str, str]]:
    """A conversation, as the role and text of each message."""
    line = "The ferry left before the fog had lifted from the harbour. " * 4
    return [("assistant" if number % 2 else "user", f"{number}: {line}") for number in range(count)]


def picture(kilobytes: int) -> bytes:
    return b"\x89PNG\r\n\x1a\n" + random.Random(0).randbytes(kilobytes * 1_000 - 8)


def rows(count: int) -> Iterator[dict[str, Any]]:
    return ({"id": number, "text": letter(number)} for number in range(count))


def letter(number: int) -> str:
    return f"Letter {number} was signed in Lisbon."


def letters(count: int) -> list[str]:
    return [letter(number) for number in range(count)]


def document(kilobytes: int) -> str:
    """Paragraphs of about a kilobyte, each with one letter to find."""
    filler = "The ferry left before the fog had lifted from the harbour. " * 8
    return "\n\n".join(f"{filler}{text} {filler.strip()}" for text in letters(kilobytes))
