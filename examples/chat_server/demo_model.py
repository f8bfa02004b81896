"""A scripted stand-in for a model, so that the example runs without a key. It only looks for keywords."""

import asyncio
import json
import re
from collections.abc import Callable

import golato_rx as gx

HELP = (
    "I am a script, not a model, and I know three things: ask for the weather in some cities, "
    "ask me to email someone, or ask for a long story and try the stop button."
)
STORY = "The night train left Oslo at {hour}:00, and the snow went on falling on the pines, the lakes and the rails. "


@gx.custom_model("demo")
async def demo(request: gx.Request, reply: gx.Reply) -> None:
    last = request.messages[-1]
    asked = last.text if isinstance(last, gx.UserMessage) else ""
    if isinstance(last, gx.ToolMessage):
        await _slowly(reply.text, _summary(request.messages[-2], last))
    elif "mail" in asked.lower():
        address = re.search(r"[\w.+-]+@[\w.-]*\w", asked)
        email = {"to": address[0] if address else "ada@example.com", "subject": "Packing", "body": "Bring a coat."}
        await _slowly(reply.text, "Here is the email. It goes out only if you approve it.")
        reply.tool_call(None, "send_email", json.dumps(email))
    elif "weather" in asked.lower():
        await _slowly(reply.thinking, "One call for each city, and they can run at the same time.")
        for city in re.findall(r"(?:\bin|\band|,) ([A-Z]\w+(?: [A-Z]\w+)*)", asked)[:5] or ["Oslo"]:
            reply.tool_call(None, "weather", json.dumps({"city": city}))
    elif "story" in asked.lower():
        await _slowly(reply.text, "".join(STORY.format(hour=hour) for hour in range(1, 24)))
    else:
        await _slowly(reply.text, HELP)
    reply.finish("stop")


def _summary(calling: gx.Message, answers: gx.ToolMessage) -> str:
    calls = calling.tool_calls if isinstance(calling, gx.AssistantMessage) else ()
    cities = {call.id: (call.arguments or {}).get("city") for call in calls}
    return " ".join(
        f"{city}: {result.text}." if (city := cities.get(result.call_id)) else result.text for result in answers.results
    )


async def _slowly(write: Callable[[str], None], text: str) -> None:
    for word in re.findall(r"\S+\s*", text):
        write(word)
        await asyncio.sleep(0.03)
