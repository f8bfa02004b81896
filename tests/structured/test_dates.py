"""Bare digits in a field for a date or a time are never read as a count of seconds."""

import json
from datetime import UTC, date, datetime, time
from typing import Annotated

import pytest
from pydantic import BeforeValidator

import golato_rx as gx


def answered(output, value):
    return gx.generate_sync(gx.testing.scripted(json.dumps({"value": value})), gx.Instruct("When?", output))


@pytest.mark.parametrize(
    ("output", "value"),
    [
        *[(datetime, "19991231"), (datetime, 1999), (datetime | None, 202501311200), (date, "0"), (time, 1230)],
        (list[dict[str, datetime]], [{"due": "2025-01-31T00:00:00"}, {"due": "20250131"}]),
    ],
)
def test_digits_are_refused(output, value):
    assert "ISO 8601" in str(answered(output, value).error)


def test_what_has_one_reading_is_kept():
    compact = Annotated[datetime, BeforeValidator(datetime.fromisoformat)]
    assert answered(compact, "20250131").unwrap() == datetime(2025, 1, 31)
    assert answered(datetime, 1738281600).unwrap() == datetime(2025, 1, 31, tzinfo=UTC)
    assert answered(int | datetime, 1999).unwrap() == 1999
