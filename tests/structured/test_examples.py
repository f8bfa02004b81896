"""An `Instruct`'s examples are sent as earlier turns."""

from datetime import date
from typing import Literal

import pytest
import reactivex as rx
from pydantic import BaseModel, Field

import golato_rx as gx
from golato_rx.testing import scripted


class Claim(BaseModel):
    on: date = Field(alias="day")
    evidence: gx.Quote


MOOD = gx.Instruct("In {{language}}: {{review}}", Literal["good", "bad"]).fill(language="Dutch")


def sent(instruct, answer="good", **params):
    model = scripted(answer)
    result = gx.generate_sync(model, instruct, **params)
    return [each.text for each in model.requests[0].messages], result


def test_each_example_is_a_turn_whose_answer_has_the_form_of_the_schema():
    taught = MOOD.with_examples([({"review": "Fine"}, "good")]).with_examples([({"review": "{{x}}"}, "bad")])
    texts, result = sent(taught.attach("Rules").fill(review="Nice"))
    assert texts[:4] == ["In Dutch: Fine", '{"value":"good"}', "In Dutch: {{x}}", '{"value":"bad"}']
    assert texts[4].startswith("In Dutch: Nice") and "Rules" in texts[4]
    assert (result.unwrap(), len(result.messages), len(result.history), MOOD.examples) == ("good", 2, 6, ())


def test_a_text_answer_is_sent_as_it_is():
    assert sent(gx.Instruct("Say {{x}}").with_examples([({"x": 1}, "One.")]).fill(x=2))[0] == ["Say 1", "One.", "Say 2"]


def test_going_on_from_a_history_does_not_repeat_them():
    taught = MOOD.with_examples([({"review": "Fine"}, "good")])
    _, first = sent(taught.fill(review="a"))
    assert len(sent(taught.fill(review="b"), messages=first.history)[0]) == 5


@pytest.mark.parametrize(
    "answer",
    [
        {"day": date(2020, 1, 2), "evidence": "rain"},
        '{"day": "2020-01-02", "evidence": "rain"}',
        Claim(day=date(2020, 1, 2), evidence=gx.Quote("rain", 3, 7)),
    ],
)
def test_a_quote_is_sent_as_text_and_is_never_looked_up_in_an_example(answer):
    taught = gx.Instruct("Read {{text}}", Claim).with_examples([({"text": "It rained"}, answer)])
    texts, result = sent(taught.fill(text="It snowed"), '{"day": "2021-01-01", "evidence": "rained"}')
    assert texts[1] == '{"day":"2020-01-02","evidence":"rain"}'
    assert isinstance(result.error, gx.ParseError)
    by_type = rx.just(gx.Ok(result.final, final=result.final, history=result.history)).pipe(gx.parse(Claim)).run()
    assert isinstance(by_type.error, gx.ParseError)


@pytest.mark.parametrize(
    ("example", "cause"),
    [
        (({"review": "x"}, "fine"), "example 1.*'good' or 'bad'"),
        (({"review": "x"}, object()), "JSON"),
        (({"reveiw": "x"}, "good"), "no value for review"),
        (("x", "good"), "a pair"),
    ],
)
def test_a_wrong_example_is_refused(example, cause):
    with pytest.raises(gx.OptionsError, match=cause):
        MOOD.with_examples([example])


def test_a_checkpoint_tells_examples_apart_and_replays_the_whole_history(tmp_path):
    def run(instruct):
        [done] = gx.extract(scripted("good"), instruct, [{"review": "a"}], share=True, checkpoint=tmp_path / "db")
        return done.replayed, len(done.result.history)

    first, second = (MOOD.with_examples([({"review": "Fine"}, each)]) for each in ("good", "bad"))
    runs = [run(each) for each in (MOOD, first, second, first, MOOD)]
    assert runs == [(False, 2), (False, 4), (False, 4), (True, 4), (True, 2)]
