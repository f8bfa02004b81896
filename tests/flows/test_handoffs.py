"""The agent in charge answers with its own tools, and the history says who that is."""

from dataclasses import replace

import pytest

import golato_rx as gx
from golato_rx.testing import call, scripted


def refund(order: int) -> str:
    return "Refunded."


def clock() -> str:
    return "Noon."


def desk(triage, billing=(), sales=(), **keywords):
    models = {"triage": scripted(*triage), "billing": scripted(*billing), "sales": scripted(*sales)}
    team = gx.handoffs(
        "triage",
        triage=gx.Agent(models["triage"], "Route.", **keywords),
        billing=gx.Agent(models["billing"], tools=[refund], description="Refunds.", to=["triage"]),
        sales=gx.Agent(models["sales"], "Sell."),
    )
    return team, models


def offered(request):
    return sorted(gx.tool_info(each).name for each in request.tools)


async def test_each_agent_gets_its_own_tools_and_system_and_stays_in_charge_through_storage():
    team, models = desk([call("transfer_to_billing")], [call("refund", order=1), "Done.", "Welcome."])
    params = {"tools": [*team.tools, clock], "system": "Be kind."}
    result = await gx.generate(team, "I was charged twice.", **params)
    first, second = models["triage"].requests[0], models["billing"].requests[0]
    assert (first.system, offered(first)) == (
        "Be kind.\n\nRoute.",
        ["clock", "transfer_to_billing", "transfer_to_sales"],
    )
    assert (second.system, offered(second)) == ("Be kind.", ["clock", "refund", "transfer_to_triage"])
    assert "Refunds." in gx.tool_info(first.tools[0]).definition.description
    history = gx.load_messages(gx.dump_messages(result.history))
    assert (team.agent_of(history), team.agent_of(history[:2]), team.agent_of([])) == ("billing", "triage", "triage")
    assert (await gx.generate(team, "Thanks.", messages=history, **params)).unwrap().text == "Welcome."


@pytest.mark.parametrize(("to", "winner"), [(None, "billing"), (["sales"], "sales")])
async def test_the_first_transfer_that_was_offered_wins(to, winner):
    calls = [call("transfer_to_triage"), call("transfer_to_billing"), call("transfer_to_sales")]
    team, _ = desk([calls], ["billing"], ["sales"], to=to)
    result = await gx.generate(team, "Hi", tools=team.tools)
    assert (result.unwrap().text, team.agent_of(result.history)) == (winner, winner)


@pytest.mark.parametrize("by_hand", [False, True])
async def test_another_agents_tool_does_not_run(by_hand):
    inner = scripted(call("refund", order=1), "Sorry.")
    model = (lambda request: inner(replace(request, tools=[refund]))) if by_hand else inner
    team = gx.handoffs("a", a=gx.Agent(model), b=gx.Agent(scripted(), tools=[refund]))
    [result] = (await gx.generate(team, "Hi", tools=team.tools)).history[2].results
    assert result.is_error and "Refunded" not in result.text


@pytest.mark.parametrize("tools", [[], [refund, clock]])
async def test_a_run_without_the_teams_tools_is_refused(tools):
    with pytest.raises(gx.OptionsError, match=r"team\.tools"):
        await gx.generate(desk(["Hello"])[0], "Hi", tools=tools)


async def test_a_cache_tells_teams_apart(tmp_path):
    async def answer(system, *replies):
        team = gx.handoffs("a", a=gx.Agent(scripted(*replies), system))
        return (await gx.generate(gx.cache(team, tmp_path / "c.db"), "Hi")).unwrap().text

    assert [await answer("One", "1"), await answer("Two", "2"), await answer("One")] == ["1", "2", "1"]


async def test_the_agent_in_charge_survives_compaction():
    team, _ = desk([call("transfer_to_billing")], ["Words. " * 300] * 6)
    stage, history = gx.compact(scripted(*["A summary."] * 9), at=1500), ()
    for _ in range(6):
        history = (await gx.generate(team, "More.", messages=history, tools=team.tools, stages=[stage])).history
    assert "A summary." in gx.dump_messages(history)
    assert team.agent_of(history) == "billing"


@pytest.mark.parametrize(
    "build",
    [
        lambda: gx.handoffs("b", a=gx.Agent(scripted())),
        lambda: gx.handoffs("a", a=scripted()),
        lambda: gx.handoffs("a", a=gx.Agent(scripted(), to=["b"])),
        lambda: gx.handoffs("a b", **{"a b": gx.Agent(scripted())}),
        lambda: gx.handoffs("a", a=gx.Agent(scripted(), tools=[refund, gx.tool(name="refund")(clock)])),
        lambda: gx.Agent(scripted(), to="b"),
    ],
)
def test_wrong_arguments_are_refused_when_it_is_built(build):
    with pytest.raises(gx.OptionsError):
        build()
