"""The functions that build a model: one for each wire, and `model` for a preset."""

import os
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Unpack

from golato_rx.reactive.lifetime import lifetime
from golato_rx.services.build import Connection, build_model
from golato_rx.services.endpoint import fingerprint, without_endpoint
from golato_rx.services.profiles import profile_for
from golato_rx.services.table import PRESETS
from golato_rx.services.wire_model import WireModel
from golato_rx.transport.secrets import hides_arguments
from golato_rx.values.checks import require
from golato_rx.values.errors import OptionsError
from golato_rx.values.price import Price
from golato_rx.wires.anthropic.wire import ANTHROPIC
from golato_rx.wires.chat.wire import CHAT
from golato_rx.wires.gemini.wire import GEMINI
from golato_rx.wires.responses.wire import RESPONSES
from golato_rx.wires.shared.service import Service
from golato_rx.wires.shared.wire import Wire

_WIRES = {wire.name: wire for wire in (CHAT, RESPONSES, ANTHROPIC, GEMINI)}
_CLOUDS = ("bedrock", "vertex")


class CloudConnection(Connection, total=False):
    """The keywords of `model`: those of `Connection`, and those that only a cloud takes.

    - `region`: for `bedrock`. `project`, `location`: for `vertex`.
    - `credentials`: an object of botocore or of google-auth, in place of those that it would find by itself.
    """

    region: str | None
    project: str | None
    location: str | None
    credentials: Any


@hides_arguments
def chat(model: str, **connection: Unpack[Connection]) -> WireModel:
    """Build a model that speaks Chat Completions, the protocol of OpenAI and of the servers that imitate it."""
    url = without_endpoint(str(connection.get("base_url")), CHAT)
    service = next((each for each in PRESETS.values() if each.wire == "chat" and each.url == url), PRESETS["openai"])
    return _bare(CHAT, model, service, connection)


@hides_arguments
def responses(model: str, **connection: Unpack[Connection]) -> WireModel:
    """Build a model that speaks OpenAI's Responses protocol. Its requests set `store: false`."""
    return _bare(RESPONSES, model, PRESETS["openai"], connection)


@hides_arguments
def anthropic(model: str, **connection: Unpack[Connection]) -> WireModel:
    """Build a model that speaks Anthropic's Messages protocol. Give `base_url` without `/v1`."""
    return _bare(ANTHROPIC, model, PRESETS["anthropic"], connection)


@hides_arguments
def gemini(model: str, **connection: Unpack[Connection]) -> WireModel:
    """Build a model that speaks the Gemini API. Give `base_url` without a version such as `/v1beta`."""
    return _bare(GEMINI, model, PRESETS["google"], connection)


@hides_arguments
def model(name: str | None = None, **connection: Unpack[CloudConnection]) -> WireModel:
    """Build a model from `"preset:name"`, such as `"anthropic:claude-sonnet-5-6"`.

    A preset is a provider's name, which stands for its protocol, its address and the variable that holds its key. With
    no `name`, the environment variable `GOLATO_MODEL` gives it. `CloudConnection` lists the keywords.
    """
    if name is None and not (name := os.environ.get("GOLATO_MODEL", "").strip()):
        raise OptionsError('no model is named: pass "preset:name", or set GOLATO_MODEL, as in "ollama:qwen3"')
    require(isinstance(name, str), "the model", 'text such as "ollama:qwen3"', name)
    preset, colon, rest = name.partition(":")
    if colon and preset in _CLOUDS:
        return _builder_of(preset)(rest, **connection)
    if not colon or preset not in PRESETS:
        raise OptionsError(
            f'{name!r} names no preset: write "preset:name" with one of {", ".join([*PRESETS, *_CLOUDS])}, '
            "or use gx.chat(name, base_url=...) for another server"
        )
    service = PRESETS[preset]
    if _is_local(service) and connection.get("price") is None:
        connection["price"] = Price(0, 0)
    return _build(_WIRES[service.wire], rest, service, connection)


async def aclose() -> None:
    """Close this event loop's connections. `asyncio.run` does so by itself, and a later request opens new ones."""
    await lifetime().close_resources()


def _builder_of(cloud: str) -> Callable[..., WireModel]:
    """Give the function that builds a cloud's models. It is imported late, since most programs use no cloud."""
    from golato_rx.services.bedrock import bedrock
    from golato_rx.services.vertex import vertex

    return bedrock if cloud == "bedrock" else vertex


def _is_local(service: Service) -> bool:
    return not service.needs_key


def _bare(wire: Wire, name: str, service: Service, connection: Connection) -> WireModel:
    """Build a model from a wire alone. Anyone may serve it, so only the vendor's address has list prices."""
    built = _build(wire, name, service, connection)
    is_vendor = built.provider.endswith(fingerprint(service.url or "")) and not _is_local(service)
    return built if is_vendor else replace(built, info=replace(built.info, price=connection.get("price")))


def _build(wire: Wire, name: str, service: Service, connection: Connection) -> WireModel:
    require(isinstance(name, str), "the model's name", "text", name)
    return build_model(wire, name, service, profile_for(wire.name, service.name, name), **connection)
