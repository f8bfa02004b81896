"""Rows for conversations, stores and calls that wait."""

from collections.abc import Callable
from typing import Any

import httpx
from reactivex import operators as ops

import golato_rx as gx
from benchmarks.growth.common import DONE, NAMES, STORE, Row, Work, answers_to, ask, calling, settled
from golato_rx.integrations.ai_sdk import UIChat
from tests.wires.wires import anthropic_stream


async def turn(chat: gx.Conversation, replaces: int | None = None) -> int:
    position = await chat.send("Go.", id=next(NAMES), replaces=replaces)
    assert (await chat.result(position)).ok
    return position


def in_a_chat(action: Callable[[gx.Conversation], Any], turns: int) -> Work:
    chat = gx.Conversation(DONE, f"{next(NAMES)}.", store=STORE)
    for _ in range(turns):
        settled(turn(chat))
    return lambda: action(chat)


async def rewind(chat: gx.Conversation) -> bool:
    await chat.rewind(position := await turn(chat))
    return (await chat.status()).position > position


async def edit(chat: gx.Conversation) -> bool:
    await chat.rewind(position := await turn(chat, replaces=await turn(chat)))
    return (await chat.status()).position > position


async def set_title(chat: gx.Conversation) -> bool:
    await chat.set_meta(title=(title := next(NAMES)))
    return (await STORE.list(chat.id, 1))[0].meta == {"title": title}


async def watch(chat: gx.Conversation) -> bool:
    return "Done." in await UIChat(chat).watch().pipe(ops.first(lambda frame: "data-chat" in frame))


async def regenerate(chat: gx.Conversation) -> bool:
    return (await chat.result(await chat.regenerate())).ok


async def fork(chat: gx.Conversation) -> bool:
    return (await (await chat.fork(next(NAMES))).status()).position > 0


async def regenerate_from_a_page(chat: gx.Conversation) -> bool:
    message = {"id": "last", "role": "user", "parts": [{"type": "text", "text": "Go."}]}
    frames = await UIChat(chat).post({"trigger": "regenerate-message", "messages": [message]})
    return "Done." in "".join(await frames.pipe(ops.to_list()))


def answering(count: int, answer: Callable[[gx.Conversation, Any], Any]) -> Work:
    async def work() -> bool:
        chat = gx.Conversation(calling("ask", calls=count), next(NAMES), store=STORE, tools=[ask])
        await answer(chat, await chat.result(await chat.send("Go.")))
        return (await chat.result()).unwrap().text == "Done."

    return work


async def one_by_one(chat: gx.Conversation, paused: Any) -> None:
    for id, answer in answers_to(paused).items():
        await chat.decide({id: answer})


async def from_the_browser(chat: gx.Conversation, _: Any) -> None:
    page = UIChat(chat, browser_tools={"ask"})
    message = (await page.load())["messages"][-1]
    for part in message["parts"]:
        if part["type"] == "tool-ask":
            part.update(state="output-available", output="Yes.")
    await (await page.post({"message": message}))


def giving_up(count: int) -> Work:
    history = gx.generate_sync(calling("ask", calls=count), "Go.", tools=[ask]).history
    return lambda: len(gx.waiting_in(history)) == count and not gx.waiting_in(gx.give_up_waiting(history))


def marking(turns: int) -> Work:
    def respond(request: httpx.Request) -> httpx.Response:
        return httpx.Response(200, content=anthropic_stream(str(b"cache_control" in request.content)))

    client = httpx.AsyncClient(transport=httpx.MockTransport(respond))
    model = gx.anthropic("claude-sonnet-5", api_key="made-up", client=client)
    history = [each for _ in range(turns) for each in (gx.user("Go. " * 200), gx.AssistantMessage((gx.Text("Done."),)))]

    async def work() -> bool:
        return (await gx.generate(model, "Go.", messages=history, is_conversation=True)).unwrap().text == "True"

    return work


def listing(count: int) -> Work:
    prefix = f"{next(NAMES)}/"
    for number in range(count):
        settled(gx.Conversation(DONE, f"{prefix}{number}", store=STORE).set_meta(title="Hello"))

    async def work() -> bool:
        listed = await STORE.list(prefix, 5)
        while page := await STORE.list(prefix, 5, listed[-1]):
            listed += page
        return len(listed) == count

    return work


# fmt: off
CHATS: list[Row] = [
    ("One turn and its `rewind`, by earlier turns", 4, lambda n: in_a_chat(rewind, n)),
    ("One `regenerate`, by earlier turns", 4, lambda n: in_a_chat(regenerate, n)),
    ("One turn, its edit and their `rewind`, by earlier turns", 4, lambda n: in_a_chat(edit, n)),
    ("One `set_meta` and its listing, by earlier turns", 4, lambda n: in_a_chat(set_title, n)),
    ("`decide`, one by one: calls", 10, lambda n: answering(n, one_by_one)),
    ("`browser_tools`: calls", 3, lambda n: answering(n, from_the_browser)),
    ("`waiting_in` and `give_up_waiting`: calls", 5, giving_up),
    ("Prompt caching on Claude: earlier turns", 4, marking),
    ("`UIChat.watch`, to its first chunk: turns", 4, lambda n: in_a_chat(watch, n)),
    ("`UIChat`'s regenerate, which reads the log: turns", 4, lambda n: in_a_chat(regenerate_from_a_page, n)),
    ("`fork`: turns", 4, lambda n: in_a_chat(fork, n)),
    ("`store.list`, in pages of 5: conversations", 20, listing),
]
# fmt: on
