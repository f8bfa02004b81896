"""Check `parse` against a JSON list of `{"about", "text", "value"}`, where a null value means `ParseError`."""

import json
import sys
from pathlib import Path

from pydantic import BaseModel

import golato_rx as gx


class Person(BaseModel):
    name: str
    age: int
    tags: list[str] = []


def is_read_rightly(text: str, value: object) -> bool:
    result = gx.generate_sync(gx.testing.scripted(text), gx.Instruct("Who?", Person))
    if isinstance(result, gx.Ok):
        return result.response.model_dump() == value
    return value is None and isinstance(result.error, gx.ParseError)


cases = json.loads(Path(sys.argv[1]).read_bytes())
misses = [case["about"] for case in cases if not is_read_rightly(case["text"], case["value"])]
print(*misses, f"{len(cases) - len(misses)} passed, {len(misses)} failed", sep="\n")
sys.exit(bool(misses))
