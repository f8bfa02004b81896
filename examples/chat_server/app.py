"""A chat server with stored chats, which stream, call tools, ask for approval, and can be steered and edited.

    pip install fastapi uvicorn
    python examples/chat_server/app.py

Set GOLATO_MODEL, as in "anthropic:claude-sonnet-5-6", to talk to a real model. Without it the replies are scripted.
CHAT_STORE is a SQLite file or a PostgreSQL URL. Any number of workers can share it.
"""

import argparse
import asyncio
import contextlib
import os
import signal
import socket
import threading
from collections.abc import AsyncIterator, Callable
from pathlib import Path
from typing import Annotated, Any

import uvicorn
from demo_model import demo
from fastapi import Body, FastAPI, Request, Response
from fastapi.middleware.trustedhost import TrustedHostMiddleware
from fastapi.responses import PlainTextResponse, StreamingResponse
from fastapi.staticfiles import StaticFiles
from reactivex import Observable
from reactivex.subject import ReplaySubject

import golato_rx as gx
from golato_rx.integrations.ai_sdk import HEADERS, UIChat, UIChatState

HERE = Path(__file__).parent
SYSTEM = "You are a concise travel assistant. Write plain text, without Markdown."


@gx.tool(idempotent=True)  # So a lookup that a crash cut off runs again.
async def weather(city: str) -> str:
    """Today's weather in a city."""
    await asyncio.sleep(0.4)
    made_up = sum(map(ord, city))
    return f"{made_up % 25} °C, {('sunny', 'light rain', 'cloudy')[made_up % 3]}"


@gx.tool(approval=True)
def send_email(to: str, subject: str, body: str) -> str:
    """Send an email."""
    print(f"Pretending to email {to!r}: {subject!r}", flush=True)
    return f"Sent to {to} (pretend)."


async def give_title(page: UIChat, anew: bool = False) -> None:
    """Name a chat after its first message."""
    if anew or "title" not in (await page.chat.status()).meta:
        for first in (await page.load())["messages"][:1]:
            text = " ".join(part.get("text", "") for part in first["parts"])
            await page.chat.set_meta(title=" ".join(text.split())[:80])


def on_exit_signal(action: Callable[[], None]) -> None:
    """Call `action` on Ctrl-C or SIGTERM, before uvicorn's own handler."""
    loop = asyncio.get_running_loop()
    handlers: dict[int, Any] = {}

    def handle(number: int, frame: object) -> None:
        loop.call_soon_threadsafe(action)
        handlers[number](number, frame)

    if threading.current_thread() is threading.main_thread():
        handlers.update({each: signal.signal(each, handle) for each in (signal.SIGINT, signal.SIGTERM)})


def create_app() -> FastAPI:
    name = os.environ.get("GOLATO_MODEL", "").strip()
    model = gx.model() if name else demo
    store = gx.Store(os.environ.get("CHAT_STORE") or HERE / "chats.db")
    exiting: ReplaySubject[None] = ReplaySubject()
    if not name:
        print("GOLATO_MODEL is not set, so replies are scripted: no real model is answering.")

    def ui(id: str) -> UIChat:
        # Whoever knows an id has its chat. A real server checks here that it is the signed-in user's.
        return UIChat(gx.Conversation(model, id, store=store, system=SYSTEM, tools=[weather, send_email], max_steps=8))

    def streamed(frames: Observable[str]) -> Response:
        return StreamingResponse(gx.iterate(frames.take_until(exiting)), headers=HEADERS)

    @contextlib.asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        on_exit_signal(lambda: exiting.on_next(None))  # uvicorn waits for open streams, so they must end first.
        yield
        await store.aclose()  # Another worker can then go on with this one's runs at once.

    app = FastAPI(openapi_url=None, lifespan=lifespan)

    @app.get("/api/chats")
    async def chats(limit: int = 50) -> list[dict[str, str]]:
        listed = await store.list(limit=limit)  # A real server begins ids with the user's, and passes that as `prefix`.
        return [{"id": each.id, "title": each.meta.get("title") or "Untitled"} for each in listed]

    @app.post("/api/chat")
    async def post(body: Annotated[dict[str, Any], Body()]) -> Response:
        frames = await (page := ui(body.get("id", ""))).post(body)
        await give_title(page, anew="messageId" in body)
        return streamed(frames)

    @app.get("/api/chat/{id}")
    async def load(id: str) -> UIChatState:
        return await ui(id).load()

    @app.get("/api/chat/{id}/stream")
    async def resume(id: str) -> Response:
        frames = await ui(id).resume()
        return Response(status_code=204) if frames is None else streamed(frames)

    @app.get("/api/chat/{id}/watch")
    async def watch(id: str) -> Response:
        return streamed(ui(id).watch())

    @app.post("/api/chat/{id}/steer", status_code=204)
    async def steer(id: str, body: Annotated[dict[str, Any], Body()]) -> None:
        await ui(id).steer(body)
        await give_title(ui(id))

    @app.post("/api/chat/{id}/stop", status_code=204)
    async def stop(id: str) -> None:
        await ui(id).chat.stop()

    @app.get("/api/model")
    async def about() -> dict[str, object]:
        return {"name": name or "demo", "scripted": not name}

    @app.exception_handler(gx.GolatoError)
    async def refuse(_: Request, error: gx.GolatoError) -> Response:
        if isinstance(error, gx.StoreError):
            print(f"The store failed: {error}", flush=True)
            return PlainTextResponse("The server cannot reach its store.", 503)
        return PlainTextResponse(str(error), 400)

    app.mount("/", StaticFiles(directory=HERE / "page", html=True))
    # Or any website could point its own name at this port and spend your tokens.
    app.add_middleware(TrustedHostMiddleware, allowed_hosts=["127.0.0.1", "localhost"])
    return app


def main() -> None:
    parser = argparse.ArgumentParser(description="A chat server on loopback.")
    parser.add_argument("--port", type=int, default=8000, help="0 picks a free one")
    try:
        app, listener = create_app(), socket.create_server(("127.0.0.1", parser.parse_args().port))
    except (gx.OptionsError, OSError) as error:
        parser.error(str(error))
    print(f"Open http://127.0.0.1:{listener.getsockname()[1]}", flush=True)
    with contextlib.suppress(KeyboardInterrupt):
        uvicorn.Server(uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=5)).run([listener])


if __name__ == "__main__":
    main()
