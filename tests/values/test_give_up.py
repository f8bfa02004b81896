import pytest

import golato_rx as gx
from golato_rx.values.give_up import GiveUpRule


def failures_until_reached(rule, error, first=0):
    for count in range(1, 3000):
        rule.note(first + count, error)
        if rule.is_reached:
            return count
    return None


@pytest.mark.parametrize(
    ("error", "before_a_success", "after_one"),
    [
        (gx.ParseError("no JSON"), 25, 1000),
        (gx.ValidationFailed("rude"), 25, 1000),
        (gx.ContextOverflow("too long"), 25, 1000),
        (gx.BadRequest("filtered", status=400), 25, 1000),
        (gx.BadRequest("no such model", status=404), 25, 25),
        (gx.ServerError("down"), 25, 25),
        (gx.OptionsError("no value"), None, None),
    ],
)
def test_how_many_failures_in_a_row_it_takes(error, before_a_success, after_one):
    assert failures_until_reached(GiveUpRule(25), error) == before_a_success
    rule = GiveUpRule(25)
    rule.note(0, None)
    assert failures_until_reached(rule, error) == after_one
    assert failures_until_reached(GiveUpRule(None), error) is None


def test_a_success_in_flight_takes_the_limit_back_and_earlier_items_no_longer_count():
    rule = GiveUpRule(2)
    assert failures_until_reached(rule, gx.ServerError("down")) == 2
    rule.note(10, None)
    assert not rule.is_reached
    assert failures_until_reached(rule, gx.ServerError("down"), first=2) == 10
    assert "give_up_after" in rule.error().__notes__[0]
