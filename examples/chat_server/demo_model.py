"""A scripted stand-in for a model, so that the example runs without a key. It only looks for keywords."""

import asyncio
import json
import re
from collections.abc import Callable
from itertools import takewhile

import golato_rx as gx

HELP = (
    "I am a script, not a model, and I know three things: ask for the weather in some cities, "
    "ask me to email someone, or ask for a long story and try to steer or stop it."
)
NO_CITIES = 'I cannot make out which cities you mean. Write them with capitals, as in "weather in Lima and New York".'
NO_ADDRESS = "I cannot make out an email address. Who should get it?"
STORY = "The night train left Oslo at {hour}:00, and the snow went on falling on the pines, the lakes and the rails. "


@gx.custom_model("demo")
async def demo(request: gx.Request, reply: gx.Reply) -> None:
    last = request.messages[-1]
    asked = last.text if isinstance(last, gx.UserMessage) else ""
    if isinstance(last, gx.ToolMessage):
        await _slowly(reply.text, _summary(request.messages[-2], last))
    elif "mail" in asked.lower():
        await _email(asked, reply)
    elif "weather" in asked.lower():
        await _weather(asked, reply)
    elif "story" in asked.lower():
        await _slowly(reply.text, "".join(STORY.format(hour=hour) for hour in range(1, 24)))
    else:
        await _slowly(reply.text, HELP)
    reply.finish("stop")


async def _email(asked: str, reply: gx.Reply) -> None:
    addresses = re.findall(r"[\w.+-]{1,64}@[\w.-]*\w", asked)
    await _slowly(reply.text, "Here is the email. It goes out only if you approve it." if addresses else NO_ADDRESS)
    for address in addresses:
        reply.tool_call(None, "send_email", json.dumps({"to": address, "subject": "Packing", "body": "Bring a coat."}))


async def _weather(asked: str, reply: gx.Reply) -> None:
    if cities := _cities(asked):
        await _slowly(reply.thinking, "One call for each city, and they can run at the same time.")
    else:
        await _slowly(reply.text, NO_CITIES)
    for city in cities:
        reply.tool_call(None, "weather", json.dumps({"city": city}))


def _cities(asked: str) -> list[str]:
    """Find the first list of names after "in", "for" or a colon in which every name is clear."""
    for listed in re.findall(r"(?=(?:\b(?:in|for) |: )([^?!:\uff1f。]{1,500}))", asked):
        items = re.split(r",? and (?:in )?|, |、", listed.rstrip(". "))
        names = [" ".join(takewhile(_is_name, each.split())) for each in items]
        if all(names):
            return names
    return []


def _is_name(word: str) -> bool:
    """A name begins with a capital, or is in a script that has none."""
    return word[0].isalpha() and not word[0].islower()


def _summary(calling: gx.Message, answers: gx.ToolMessage) -> str:
    calls = calling.tool_calls if isinstance(calling, gx.AssistantMessage) else ()
    arguments = {call.id: call.arguments or {} for call in calls}

    def sentence(result: gx.ToolResult, given: dict[str, object]) -> str:
        if result.denied:
            return f"All right, I have sent nothing to {given.get('to')}."
        return f"{given['city']}: {result.text.rstrip('.')}." if "city" in given else result.text

    return " ".join(sentence(result, arguments.get(result.call_id, {})) for result in answers.results)


async def _slowly(write: Callable[[str], None], text: str) -> None:
    for word in re.findall(r"\S+\s*", text):
        write(word)
        await asyncio.sleep(0.03)
