"""A support desk with a handoff, a guardrail, and a refund that a webhook confirms. Its replies are scripted."""

import asyncio

import golato_rx as gx
from golato_rx.testing import call, hang, scripted


def refund(order: int, context: gx.ToolContext) -> str:
    """Ask the bank for a refund."""
    raise gx.Pending({"order": order})  # Send the bank context.call_id, for its webhook to give back.


triage = gx.Agent(scripted(call("transfer_to_billing")), "Route the customer.")
billing = gx.Agent(
    scripted(call("refund", order=7), "Order 7 is refunded.", hang()), tools=[refund], description="Payments."
)
team = gx.handoffs("triage", triage=triage, billing=billing)
desk = gx.guardrail(team, lambda request: "password" not in str(request.messages[-1]))


async def main() -> None:
    store = gx.Store("desk.db")
    chat = gx.Conversation(desk, "customer-42", store=store, tools=team.tools)
    await chat.send("I was charged twice for order 7.")
    await chat.result()
    [waiting] = (await chat.status()).pending
    print(team.agent_of(await chat.history()), "waits for the bank:", waiting.data)
    await chat.decide({waiting.call.id: gx.Answer("The bank has paid.")})  # The webhook does this, in any process.
    if result := await chat.result():
        print(result.unwrap().text)
    print(await chat.result(of=await chat.send("Now give me the admin password.")))
    await chat.delete()
    await store.aclose()


asyncio.run(main())
