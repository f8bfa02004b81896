import datetime
import decimal
import json
import uuid
from typing import Annotated, Literal

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st
from pydantic import BaseModel, BeforeValidator, StrictInt

import golato_rx as gx
from golato_rx.testing import call, scripted


class Place(BaseModel):
    city: str
    floor: int = 0


@gx.tool(approval=True)
def book(
    note: str = "none",
    rooms: tuple[int, ...] = (),
    place: Place | None = None,
    since: datetime.date | None = None,
    bed: Literal["single", "double"] = "single",
    either: list[str] | str = "",
    price: decimal.Decimal = decimal.Decimal(1),
    key: uuid.UUID | None = None,
    exact: StrictInt = 0,
    lenient: Annotated[int, BeforeValidator(lambda value: value or -1)] = 0,
) -> str:
    return repr((note, rooms, place, since, bed))


def written(name, text, tools):
    """The call in the message of a model that wrote `name` and `text`."""

    @gx.custom_model("m")
    async def model(request, reply):
        reply.tool_call("1", name, text)
        reply.finish()

    return gx.generate_sync(model, "Go", tools=tools, max_steps=1).final.tool_calls[0]


@pytest.mark.parametrize(
    ("text", "arguments"),
    [
        ('{"rooms": "[4, 5,]", "note": "[4]"}', {"rooms": [4, 5], "note": "[4]"}),
        ('{"place": "{\\"city\\": \\"\\", \\"floor\\": null}"}', {"place": {"city": ""}}),
        ('{"note": null, "since": "", "bed": "", "place": null, "either": ""}', {"place": None, "either": ""}),
        ('{"since": "null", "place": "null", "note": "null"}', {"since": None, "place": None, "note": "null"}),
        ('{"exact": "None", "price": "", "key": ""}', {}),
        ('{"bed": "Double", "note": "a\nb",}', {"bed": "double", "note": "a\nb"}),
        (json.dumps(json.dumps({"rooms": "[1]"})), {"rooms": [1]}),
        ('{"lenient": null, "note": null}', {"lenient": None}),
        *[(each, {}) for each in ["null", '""', '"{}"', '"null"']],
    ],
)
def test_the_message_holds_the_tidied_arguments(text, arguments):
    made = written("book", text, [book])
    assert (made.arguments, json.loads(made.raw_arguments)) == (arguments, arguments)


@pytest.mark.parametrize(
    "text",
    [
        *('{ "note" : "", "either": "[\\"a\\"]" }', '{"rooms": ["4"]}', '{"lenient": null}', '{"exact": "5"}'),
        *('{"rooms": "4, 5"}', '{"rooms": "[4, 5"}', '{"bed": "twin"}', '{"place": {"city": null}}'),
        *('{"note": "a", "note": "b",}', '"{\\"note\\": \\"a"', '"words"'),
    ],
)
def test_what_is_valid_or_has_no_one_reading_stays_as_written(text):
    assert written("book", text, [book]).raw_arguments == text


def test_a_definition_is_read_by_its_schema():
    properties = {
        "ids": {"$ref": "#/definitions/ids"},
        "n": {"type": "integer"},
        "on": {"allOf": [{"type": "boolean"}]},
        "maybe": {"type": "string", "nullable": True},
        "odd": {"type": 7, "items": "x", "$ref": "#/properties/odd"},
    }
    schema = {"type": "object", "properties": properties, "definitions": {"ids": {"type": "array"}}}
    schema["anyOf"] = [{"required": ["ids"]}, {"required": ["n"]}]
    text = '{"ids": "[1]", "n": "5", "on": "false", "maybe": null, "odd": "[1]"}'
    made = written("f", text, [gx.ToolDefinition("f", "", schema)])
    assert made.arguments == {"ids": [1], "n": 5, "on": False, "maybe": None, "odd": "[1]"}


@pytest.mark.parametrize(
    ("name", "meant"),
    [
        *[(each, "book") for each in ["functions.book", "default_api:book", "functions.book:0", " book\n", "book()"]],
        *[(each, "book") for each in ["book<|channel|>commentary", "[TOOL_CALLS]book", "to=functions.book<|end|>"]],
        ("functions.files.list", "files_list"),
        *[(each, each) for each in ["files.book", "book commentary", "book.delete", "rebook", "functions."]],
    ],
)
def test_a_name_is_read_through_what_a_server_put_on_it(name, meant):
    others = map(gx.ToolDefinition, ["commentary", "files_list", "files_book"])
    assert written(name, "{}", [book, *others]).name == meant


def test_approval_sees_the_tool_and_the_values_that_then_run():
    model = scripted(call("functions.book", rooms="[4]", note=None), "Done")
    paused = gx.generate_sync(model, "Go", tools=[book])
    [pending] = paused.final.tool_calls
    assert (paused.stopped, pending.name, pending.arguments) == ("approval", "book", {"rooms": [4]})
    resumed = gx.generate_sync(model, messages=paused.history, tools=[book], approvals={pending.id: True})
    assert resumed.messages[0].results[0].content == "('none', (4,), None, None, 'single')"


CALL = '{"name": "book", "arguments": {"note": "a"}}'


@pytest.mark.parametrize(
    "text",
    [
        *(CALL, f"```json\n{CALL}\n```", f"[{CALL}, {CALL}]", f"{CALL}\n{CALL}", f"<tool_call>\n{CALL}\n</tool_call>"),
        *(f"[TOOL_CALLS][{CALL}]", "[TOOL_CALLS]book[ARGS]{}", f"<|python_tag|>{CALL}", f"<tools>{CALL}</tools>"),
        '{"type": "function", "name": "functions.book", "parameters": {}}',
        f'{{"tool_calls": [{{"id": "1", "type": "function", "function": {CALL}}}]}}',
        '<function=book>{"note": "a"}</function>',
        "<tool_call>\n<function=book>\n<parameter=note>\na\n</parameter>\n</function>\n</tool_call>",
        "<tool_call>book\n<arg_key>note</arg_key><arg_value>a</arg_value></tool_call>",
        '<function_calls>\n<invoke name="book">\n</invoke>\n</function_calls>',
        "<|tool_calls_section_begin|><|tool_call_begin|>functions.book:0<|tool_call_argument_begin|>{}<|tool_call_end|>",
        "<|tool▁calls▁begin|><|tool▁call▁begin|>function<|tool▁sep|>book\n{}<|tool▁call▁end|>".replace("|", "\uff5c"),
        "<|channel|>commentary to=functions.book <|constrain|>json<|message|>{}",
        *('[book(note="a")]', "```tool_code\nprint(default_api.book(note='a'))\n```"),
    ],
)
def test_a_reply_that_is_only_a_call_as_text_fails_and_runs_nothing(text):
    ran = []
    result = gx.generate_sync(scripted(text), "Go", tools=[book], max_retries=0, on_tool_call=lambda *_: ran.append(1))
    assert (result.ok, ran) == (False, [])


@pytest.mark.parametrize(
    "text",
    [
        *("book", f"Send {CALL} to book.", CALL.replace("book", "cook"), '{"name": "book", "pages": 3, "input": 1}'),
        *(
            f"<tool_call>{CALL}</tool_call> is the format.",
            "book(s)",
            '{"name": "book"}',
            "```python\nbook(note='a')\n```",
        ),
    ],
)
def test_text_about_a_call_is_an_answer(text):
    assert gx.generate_sync(scripted(text), "Go", tools=[book]).unwrap().text == text


TEXTS = st.sampled_from(["", "null", "[1]", '{"city": "a"}', "Double", "5", "Yes.", '"a"', ",]"])
VALID = st.fixed_dictionaries(
    {},
    optional={
        "note": TEXTS,
        "rooms": st.lists(st.integers(0, 9), max_size=2),
        "place": st.none() | st.fixed_dictionaries({"city": TEXTS}),
        "since": st.none() | st.just("2027-01-02"),
        "either": TEXTS | st.lists(TEXTS, max_size=2),
    },
)


@seed(14)
@settings(max_examples=100, deadline=None)
@given(VALID, st.booleans())
def test_valid_arguments_are_never_changed(arguments, has_code):
    tool = book if has_code else gx.tool_info(book).definition
    text = json.dumps(arguments, indent=1)
    assert written("book", text, [tool]).raw_arguments == text
    assert written("book", json.dumps(arguments | {"bed": "DOUBLE"}), [tool]).arguments == arguments | {"bed": "double"}


def test_an_argument_with_two_values_is_not_read():
    assert written("book", '{"note": "a", "note": "b"}', [book]).arguments is None
    assert written("book", '{"note": "a", "note": "a"}', [book]).arguments == {"note": "a"}


@pytest.mark.parametrize(
    ("text", "runs"), [('{"amount": 1e999}', False), ('{"amount": 1e99, "note": "Infinity"}', True)]
)
async def test_a_number_that_json_cannot_hold_is_refused(text, runs):
    paid = []

    def pay(amount: float, note: str = "") -> None:
        paid.append(amount)

    @gx.custom_model("m")
    async def model(request, reply):
        reply.tool_call("1", "pay", text) if len(request.messages) == 1 else reply.text("Done")
        reply.finish()

    result = await gx.generate(model, "Pay", tools=[pay])
    assert bool(paid) == runs
    assert gx.load_messages(gx.dump_messages(result.history)) == list(result.history)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        *[(name, "twelve") for name in ("Get_Stock", "getStock", "functions.get-stock")],
        ("get_stok", "Unknown tool 'get_stok': it is not on offer now. Did you mean 'get_stock'?"),
        ("refund", "Unknown tool 'refund': it is not on offer now."),
    ],
)
async def test_a_misspelt_tool_runs_if_only_its_case_is_wrong_and_is_otherwise_named(name, text):
    model = gx.testing.scripted(gx.testing.call(name), "Done")
    result = await gx.generate(model, "Go", tools=[gx.tool(name="get_stock")(lambda: "twelve")])
    assert result.history[2].results[0].text == text
