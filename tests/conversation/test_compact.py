from dataclasses import replace

import pytest
import reactivex as rx
from hypothesis import given
from hypothesis import strategies as st
from reactivex import operators as ops

import golato_rx as gx
from golato_rx.testing import call, reply, scripted
from tests.conversation.models import of_type, results, texts
from tests.grammar import assert_run, assert_sendable
from tests.marbles import Timeline


class Always:
    """A model with one reply, which notes its requests."""

    def __init__(self, *pieces, name="model", usage=None):
        self.requests, self._reply, self._name = [], reply(*pieces, usage=usage), name

    def __call__(self, request):
        self.requests.append(request)
        return scripted(self._reply, name=self._name)(request)

    @property
    def largest(self):
        return max(map(gx.estimate_tokens, self.requests), default=0)


def chatter(turns, size=200):
    pairs = [(gx.user(f"q{n} ".ljust(size, "x")), gx.AssistantMessage([gx.Text(f"a{n}")])) for n in range(turns)]
    return [message for pair in pairs for message in pair]


async def test_a_short_history_is_left_alone():
    model = scripted("ok")
    result = await gx.generate(model, "now", messages=chatter(2), stages=[gx.compact(scripted(), at=1000)])
    assert len(result.history) == 6


async def test_older_messages_become_a_summary_at_step_one_and_its_usage_counts():
    model, history = Always("ok", usage=gx.Usage(5, 1)), chatter(18)
    summariser = Always("the gist", name="small", usage=gx.Usage(100, 10))
    result = await gx.generate(model, "now", messages=history, stages=[gx.compact(summariser, at=1000)])
    summary, *kept, prompt = model.requests[0].messages
    assert "the gist" in summary.text
    assert kept == history[-len(kept) :]
    assert 180 < gx.estimate_tokens(kept) <= 250
    assert result.history == (summary, *kept, prompt, result.final)
    assert texts(result.messages) == ["now", "ok"]
    assert result.usage_by_model == {"small": gx.Usage(100, 10), "model": gx.Usage(5, 1)}


async def test_the_summariser_reads_all_of_a_huge_history_in_bounded_requests():
    model, summariser = Always("ok"), Always("gist")
    await gx.generate(model, "now", messages=chatter(300), stages=[gx.compact(summariser, at=600, keep=0)])
    first, *rest = [each.messages[0].text for each in summariser.requests]
    read = first + "".join(each.removeprefix("Summary so far: gist\n\n") for each in rest)
    assert all(f"q{n} " in read for n in range(300))
    assert summariser.largest < 600


async def test_a_huge_tool_result_is_summarised_and_stays_with_its_call():
    def dump() -> str:
        """Gives a lot."""
        return "start " + "é" * 40_000 + " end"

    model, summariser = scripted(call("dump"), "ok"), Always("gist")
    result = await gx.generate(model, "go", tools=[dump], stages=[gx.compact(summariser, at=1000)])
    _, prompt, calls, answers = model.requests[1].messages
    assert (prompt.text, answers.results[0].call_id) == ("go", calls.tool_calls[0].id)
    assert answers.results[0].text.startswith("start ")
    assert summariser.requests[-1].messages[0].text.endswith(" end")
    assert max(summariser.largest, gx.estimate_tokens(model.requests[1])) < 1000
    assert len(result.messages[2].results[0].text) > 40_000


async def test_the_prompt_stays_through_a_long_tool_loop():
    def look() -> str:
        """Looks."""
        return "x" * 400

    model = scripted(*[call("look")] * 30, "ok")
    result = await gx.generate(model, "the task", tools=[look], stages=[gx.compact(Always("gist"), at=600)])
    for request in model.requests:
        assert_sendable(request.messages)
        assert texts(request.messages).count("the task") == 1
        assert gx.estimate_tokens(request) < 600
    assert len(result.messages) == 62


@given(
    st.lists(st.tuples(st.integers(1, 4000), st.booleans()), max_size=12), st.integers(100, 900), st.integers(1, 3000)
)
def test_no_request_reaches_the_limit(sizes, at, summary_size):
    history = []
    for n, (size, is_call) in enumerate(sizes):
        history += [gx.user("u" * (size % 700 + 1))]
        if is_call:
            history += [gx.AssistantMessage([gx.ToolCall(f"c{n}", "f", {"a": "a" * (size % 300)})])]
            history += [gx.ToolMessage([gx.ToolResult(f"c{n}", "f", "語" * size)])]
    model, summariser = Always("ok"), Always("s" * summary_size)
    run = gx.observe(model, "go", messages=history, system="Be brief.", stages=[gx.compact(summariser, at=at)])
    assert_run([event for _, event in Timeline().run(run)])
    (request,) = model.requests
    assert_sendable(request.messages)
    assert request.messages[-1].text == "go"
    assert max(model.largest, summariser.largest) < at


async def test_a_prompt_that_is_repeated_counts_each_time():
    model, prompt = Always("ok"), gx.user("again " * 30)
    await rx.from_iterable([prompt] * 40).pipe(gx.converse(model, stages=[gx.compact(Always("gist"), at=400)]))
    assert model.largest < 400
    assert all(each.messages[-1] == prompt != each.messages[-2] for each in model.requests[1:])


async def test_the_summary_is_made_once_in_a_conversation():
    summariser = Always("gist")
    chat = gx.converse(Always("ok"), messages=chatter(18), stages=[gx.compact(summariser, at=1000)])
    items = await rx.of("a", "b", "c").pipe(chat, ops.to_list())
    assert (len(summariser.requests), len(of_type(gx.Compacted, items))) == (1, 1)
    assert "gist" in results(items)[-1].history[0].text


@pytest.mark.parametrize("answer", [gx.BadRequest("no"), " "])
async def test_a_failed_summary_ends_the_run_with_its_history_whole(answer):
    history, summariser = chatter(18), Always(answer, usage=gx.Usage(7, 0))
    result = await gx.generate(scripted(), "now", messages=history, stages=[gx.compact(summariser, at=1000)])
    assert isinstance(result.error, gx.ModelError)
    assert result.history == (*history, gx.user("now"))
    assert result.usage == gx.Usage(7, 0)


async def test_an_overflow_compacts_and_tries_once_more():
    model = scripted(gx.ContextOverflow("too long"), "ok")
    run = gx.observe(model, "now", messages=chatter(10), stages=[gx.compact(scripted("gist"), at=100_000)])
    events = await run.pipe(ops.to_list())
    assert [type(each.error) for each in of_type(gx.AttemptDiscarded | gx.Failed, events)] == [gx.ContextOverflow]
    assert gx.estimate_tokens(model.requests[1]) < gx.estimate_tokens(model.requests[0]) / 2
    assert gx.RunState(events).result().response.text == "ok"


@pytest.mark.parametrize(("history", "requests"), [(chatter(10), 2), ([], 1)])
async def test_an_overflow_that_compacting_cannot_cure_stands(history, requests):
    model = Always(gx.ContextOverflow("too long"))
    result = await gx.generate(model, "now", messages=history, stages=[gx.compact(Always("gist"), at=100_000)])
    assert (str(result.error), len(model.requests)) == ("too long", requests)


async def test_a_summariser_with_a_smaller_window_gets_smaller_requests():
    def summariser(request):
        return scripted("gist" if gx.estimate_tokens(request) < 400 else gx.ContextOverflow("too long"))(request)

    assert (await gx.generate(scripted("ok"), "now", messages=chatter(30), stages=[gx.compact(summariser, at=1000)])).ok


async def test_the_providers_count_is_believed_over_the_estimate():
    history, summariser = chatter(12), Always("gist")
    history[-1] = gx.AssistantMessage([gx.Text("a")], usage=gx.Usage(1100, 1))
    await gx.generate(scripted("ok"), "now", messages=history, stages=[gx.compact(summariser, at=1000)])
    assert summariser.requests


async def test_a_prompt_too_large_fails_its_own_run_and_not_the_next():
    model = Always("ok")
    chat = gx.converse(model, stages=[gx.compact(Always("gist"), at=200)])
    first, second = results(await rx.of("x" * 2000, "shorter").pipe(chat, ops.to_list()))
    assert isinstance(first.error, gx.ContextOverflow)
    assert "at=200" in str(first.error)
    assert (second.ok, model.largest < 200) == (True, True)


@pytest.mark.parametrize("limits", [{"at": 0}, {"at": 1000.0}, {"at": 1000, "keep": 1000}, {"at": 1000, "keep": -1}])
def test_wrong_limits_are_refused(limits):
    with pytest.raises(gx.OptionsError):
        gx.compact(scripted(), **limits)


@pytest.mark.parametrize("order", [1, -1])
async def test_the_summariser_reads_only_what_the_model_would_and_the_history_keeps_its_own_words(order):
    def hide(step):
        messages = [
            gx.user(each.text.replace("q", "?")) if each.role == "user" else each for each in step.request.messages
        ]
        return replace(step.request, messages=messages)

    model, summariser = Always("ok"), Always("gist")
    stages = [gx.compact(summariser, at=1000), gx.prepare(hide)][::order]
    result = await gx.generate(model, "q now", messages=chatter(18), stages=stages)
    assert summariser.requests
    assert not any("q" in each.text for request in model.requests + summariser.requests for each in request.messages)
    assert result.history[-2].text == "q now"


async def test_a_summary_that_was_cut_is_asked_for_again_and_never_used():
    cut, history = reply("The gi", stop_reason="length"), chatter(18)
    summariser = scripted(cut, "The gist.")
    result = await gx.generate(scripted("ok"), "now", messages=history, stages=[gx.compact(summariser, at=1000)])
    assert result.history[0].text.endswith("The gist.")
    assert summariser.requests[0].system != summariser.requests[1].system
    result = await gx.generate(scripted(), "now", messages=history, stages=[gx.compact(scripted(*[cut] * 4), at=1000)])
    assert (result.history[:-1], "output limit" in str(result.error)) == (tuple(history), True)


async def test_the_summarisers_run_is_nested_as_compact():
    run = gx.observe(scripted("ok"), "now", messages=chatter(18), stages=[gx.compact(scripted("gist"), at=1000)])
    nested = of_type(gx.Nested, await run.pipe(ops.to_list()))
    assert ({each.name for each in nested}, nested[-1].event.response.text) == ({"compact"}, "gist")
