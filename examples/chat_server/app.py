"""A chat server with streaming, tools, approval and a stop button.

    pip install fastapi uvicorn
    python examples/chat_server/app.py

Set GOLATO_MODEL, as in "anthropic:claude-sonnet-5-6", to talk to a real model. Without it the replies are scripted.
"""

import argparse
import asyncio
import contextlib
import os
import socket
from pathlib import Path
from typing import Annotated

import uvicorn
from demo_model import demo
from fastapi import Body, FastAPI, HTTPException
from fastapi.middleware.trustedhost import TrustedHostMiddleware
from fastapi.responses import StreamingResponse
from fastapi.staticfiles import StaticFiles

import golato_rx as gx
from golato_rx.integrations.ai_sdk import HEADERS, from_ui, ui_stream
from golato_rx.testing import serve

SYSTEM = "You are a concise travel assistant. Write plain text, without Markdown."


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


def create_app(model: gx.Model, name: str, scripted: bool = False) -> FastAPI:
    app = FastAPI(openapi_url=None)

    @app.post("/api/chat")
    async def chat(messages: Annotated[object, Body(embed=True)]) -> StreamingResponse:
        try:
            run = gx.observe(model, system=SYSTEM, tools=[weather, send_email], max_steps=8, **from_ui(messages))
        except gx.GolatoError as error:
            raise HTTPException(400, str(error)) from None
        return StreamingResponse(gx.iterate(run.pipe(ui_stream())), headers=HEADERS)

    @app.get("/api/model")
    async def about() -> dict[str, object]:
        return {"name": name, "scripted": scripted}

    app.mount("/", StaticFiles(directory=Path(__file__).with_name("page"), html=True))
    # Or any website could point its own name at this port and spend your tokens.
    app.add_middleware(TrustedHostMiddleware, allowed_hosts=["127.0.0.1", "localhost"])
    return app


def main() -> None:
    parser = argparse.ArgumentParser(description="A chat server on loopback.")
    parser.add_argument("--port", type=int, default=8000, help="0 picks a free one")
    port = parser.parse_args().port

    with contextlib.ExitStack() as stack, contextlib.suppress(KeyboardInterrupt):
        try:
            if name := os.environ.get("GOLATO_MODEL", "").strip():
                app = create_app(gx.model(), name)
            else:
                app = create_app(gx.chat("demo", base_url=stack.enter_context(serve(demo))), "demo", scripted=True)
                print("GOLATO_MODEL is not set, so replies are scripted: no real model is answering.")
            listener = socket.create_server(("127.0.0.1", port))
        except (gx.OptionsError, OSError) as error:
            parser.error(str(error))
        print(f"Open http://127.0.0.1:{listener.getsockname()[1]}", flush=True)
        uvicorn.Server(uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=1)).run([listener])


if __name__ == "__main__":
    main()
