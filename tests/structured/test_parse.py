import dataclasses
import enum
from typing import Any, Literal

import pytest
import reactivex as rx
from pydantic import BaseModel, Field

import golato_rx as gx
from golato_rx.testing import call, reply, scripted


class Person(BaseModel):
    name: str
    age: int = Field(ge=0)
    friend: "Person | None" = None


class Mood(enum.Enum):
    GLAD = "glad"


@dataclasses.dataclass
class Box:
    value: int


ADA, BO = '{"name": "Ada", "age": 36}', '{"name": "Bo", "age": 7}'
AS_ADA = Person(name="Ada", age=36)


def parsed(output, text, stop_reason="stop"):
    final, results = gx.AssistantMessage([gx.Text(text)], stop_reason=stop_reason), []
    rx.of(gx.Ok(final, final=final)).pipe(gx.parse(output)).subscribe(results.append)
    return results[0]


@pytest.mark.parametrize(
    ("output", "text", "value"),
    [
        (Person, ADA, AS_ADA),
        (Person, f"\ufeff```JSON\r\n{ADA}\r\n```\r\nAnything else?", AS_ADA),
        (Person, f"Fill {{name}} from [1] or [the source], in [0, 1): {ADA}", AS_ADA),
        (Person, f'It is 5" long {{ and open. {ADA} :-[', AS_ADA),
        (Person, f"<think>{BO}</think>{ADA}", AS_ADA),
        (Person, f"Perhaps {BO}\n</think>\n{ADA}", AS_ADA),
        (Person, f"{ADA}\nThat is: {ADA}", AS_ADA),
        (Person, f'{{"type": "object"}}\n{ADA}\n{{"note": "sure"}}', AS_ADA),
        (Person, f'```\n{{"name": "Ad\\"a", "age": \n```\nAgain:\n```\n{ADA}\n```', AS_ADA),
        (Person, '{"name": "<think>```}", "age": 1}', Person(name="<think>```}", age=1)),
        (Person, '{"name": "\\ud83c", "age": 1}', Person(name="\ufffd", age=1)),
        (list[Person], f"[{ADA}]", [AS_ADA]),
        (list[Person], f'{{"value": [{ADA}]}}', [AS_ADA]),
        (list[Person], f'Here:\n{{"people": [{ADA}]}}', [AS_ADA]),
        (list[int], "As [1] says:\n[2, 3]", [2, 3]),
        (list[int], "The primes are [2, 3].", [2, 3]),
        (int, "```json\n42\n```", 42),
        (int, '{"value": 42}', 42),
        (int | None, "<think>1</think> null", None),
        (Mood, "glad", Mood.GLAD),
        (Literal["a [1]", "b"], '"a [1]"', "a [1]"),
        (Box, '{"value": 1}', Box(1)),
        (dict[str, int], '{"value": 1}', {"value": 1}),
        (Person | Box, f'{{"value": {ADA}}}', AS_ADA),
        (Person | Box, '{"value": 1}', Box(1)),
        (Any, '{"value": [1]}', [1]),
        (str, "<think>Hm</think>\nUse {} or [1].", "Use {} or [1]."),
    ],
)
def test_it_finds_the_answer(output, text, value):
    assert parsed(output, text).unwrap() == value


@pytest.mark.parametrize(
    ("output", "text", "cause"),
    [
        (Person, ADA[:-1], "cut off"),
        (Person, f"{ADA}\n{BO[:-3]}", "cut off"),
        (Person, f"<think>{ADA}", "think block"),
        (Person, f"{ADA}\nNo, it is {BO}", "ambiguous"),
        (Person, f'Like {BO}:\n{{"name": "Ada", "age": "old"}}', "age"),
        (Person, '{"name": "Ada", "age": -1}', "age: Input should be greater"),
        (Person, f'{{"name": oops, "friend": {BO}}}', "not valid JSON"),
        (Person, f"{{name: 'Ada', friend: {BO}}}", "not valid JSON"),
        (Person, f"[{ADA}]", "invalid"),
        (Person, "I cannot.", "no JSON"),
        (Person, "", "no JSON"),
        (list[Person], f"[{ADA}, {BO[:-1]}", "cut off"),
        (list[Person], f'{{"a": [{ADA}], "b": []}}', "invalid"),
        (int, "Either 3 or 4", "no JSON"),
        (float, "NaN", "no JSON"),
        (Person, "{" * 1_000_000, "cut off|no JSON"),
        (list[int], "[" * 1_000_000, "cut off"),
        (list[Any], "[" * 1000 + "]" * 1000, "not valid JSON"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_it_never_guesses(output, text, cause):
    with pytest.raises(gx.ParseError, match=cause):
        parsed(output, text).unwrap()


@pytest.mark.parametrize(("output", "stop_reason"), [(int, "length"), (str, "length"), (int, "content_filter")])
def test_a_response_that_was_cut_is_no_answer_even_if_it_reads_as_one(output, stop_reason):
    result = parsed(output, "12", stop_reason)
    assert (result.error.kind, result.final.text) == ("parse", "12")


async def test_an_instruct_goes_after_the_messages_and_gives_a_typed_response():
    model, instruct = scripted(ADA), gx.Instruct("Who is {{ who }}?", Person)
    result = await gx.generate(model, instruct.fill(who="Ada"), messages=[gx.user("Before")])
    assert (result.response, result.final.text, instruct.unfilled) == (AS_ADA, ADA, ["who"])
    assert ([each.text for each in model.requests[0].messages], model.requests[0].output) == (
        ["Before", "Who is Ada?"],
        Person,
    )


async def test_a_limit_that_lands_before_the_answer_is_kept_on_the_parse_error():
    result = await gx.generate(scripted(call("f")), gx.Instruct("Who?", Person), max_steps=1)
    assert (type(result.error), result.stopped, len(result.messages)) == (gx.ParseError, "max-steps", 3)


async def test_an_answer_that_exists_when_a_limit_lands_is_kept():
    result = await gx.generate(scripted([ADA, call("f")]), gx.Instruct("Who?", Person), max_steps=1)
    assert (result.response, result.stopped) == (AS_ADA, "max-steps")


@pytest.mark.parametrize(("reasks", "ok"), [(0, False), (1, False), (2, True)])
async def test_reask_sends_the_cause_back(reasks, ok):
    model = scripted('{"name": "Ada"}', "Hm", ADA)
    result = await gx.generate(model, gx.Instruct("Who?", Person), reasks=reasks)
    assert (result.ok, len(model.requests)) == (ok, reasks + 1)
    assert not reasks or "age: Field required" in model.requests[1].messages[-1].text


async def test_a_response_at_the_output_limit_is_not_asked_again():
    model = scripted(reply(ADA[:9], stop_reason="length"))
    assert "output limit" in str((await gx.generate(model, gx.Instruct("Who?", Person), reasks=1)).error)


def test_values_are_never_expanded_again():
    instruct = gx.Instruct('{{a}} {{b}} {{self}} {"x": {"y": 1}}').fill(a="{{b}} \\1", self=AS_ADA).fill(b=[1, "é"])
    assert instruct.render().text == '{{b}} \\1 [1,"é"] {"name":"Ada","age":36,"friend":null} {"x": {"y": 1}}'


def test_material_cannot_close_its_own_fence():
    image = gx.File.from_bytes(b"", "image/png")
    message = gx.Instruct("Read").attach("a\n````\n{{b}}", name="x\n```").attach(image).render()
    assert message.parts == ("Read", "x ''':\n`````\na\n````\n{{b}}\n`````", image)


class Opaque:
    pass


@pytest.mark.parametrize(
    "build", [lambda: gx.Instruct("Hi", Opaque), lambda: gx.parse(Opaque), lambda: gx.Instruct(None)]
)
def test_a_type_that_json_cannot_hold_is_refused_at_once(build):
    with pytest.raises(gx.OptionsError):
        build()
