"""Builds a model from a wire, a name and the keywords of a connection."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Unpack

from typing_extensions import TypedDict

from golato_rx.services.api_client import ApiClient
from golato_rx.services.credentials import KeyFunction, Signer
from golato_rx.services.endpoint import endpoint_for, fingerprint
from golato_rx.services.header_digest import header_digest
from golato_rx.services.wire_model import WireModel
from golato_rx.transport.secrets import hides_arguments
from golato_rx.values.checks import check_number, require
from golato_rx.values.errors import OptionsError
from golato_rx.values.model_info import ModelInfo
from golato_rx.values.price import ListPrice, Price
from golato_rx.values.request import NO_OPTIONS, Options
from golato_rx.wires.shared.encoding import Target
from golato_rx.wires.shared.profile import Profile
from golato_rx.wires.shared.service import Service
from golato_rx.wires.shared.wire import Wire

if TYPE_CHECKING:
    import httpx

DEFAULT_IDLE_TIMEOUT = 600


class Connection(TypedDict, total=False):
    """The keywords of every model builder.

    - `base_url`, `api_key`: by default from the vendor's environment variables. A key from the environment is never
      sent to a `base_url` given here. `api_key` may be a function, sync or async, which is asked for each attempt.
    - `headers`: added to each request. `options`: this model's defaults.
    - `client`: your own `httpx.AsyncClient`, in place of the shared pool.
    - `idle_timeout`: seconds without a byte from the server before `TimedOut` (600; `None` lifts it).
    - `price`: what its tokens cost, in place of the cost that the provider reports and of the listed price.
    """

    base_url: str | None
    api_key: str | KeyFunction | None
    headers: Mapping[str, str] | None
    options: Options | None
    client: "httpx.AsyncClient | None"
    idle_timeout: float | None
    price: Price | None


@hides_arguments
def build_model(
    wire: Wire,
    name: str,
    service: Service | None = None,
    profile: Profile | None = None,
    signer: Signer | None = None,
    /,
    **connection: Unpack[Connection],
) -> WireModel:
    """Build a model that speaks `wire` over HTTP.

    `service` gives the default address and the variables that hold the key, and `profile` what this model can do.
    `signer(request, refused)` authenticates each request in a key's place. If the server refuses a signature, the
    signer is given it, and the request goes once more if the new one has other secrets.
    """
    require(isinstance(wire, Wire), "the wire", "a gx.wire.Wire", wire)
    require(isinstance(name, str) and name.strip(), "the model's name", "text", name)
    if unknown := connection.keys() - Connection.__optional_keys__:
        raise OptionsError(f"unknown keyword {min(unknown)!r}: a model takes {', '.join(Connection.__annotations__)}")
    options, client = connection.get("options") or NO_OPTIONS, connection.get("client")
    require(isinstance(options, Options), "options", "gx.Options(...)", options)
    require(client is None or hasattr(client, "aclose"), "client", "an httpx.AsyncClient", client)
    if (idle_timeout := connection.get("idle_timeout", DEFAULT_IDLE_TIMEOUT)) is not None:
        check_number("idle_timeout", idle_timeout)
    service = service or Service(wire.name, wire.name, None)
    base_url, api_key, headers = connection.get("base_url"), connection.get("api_key"), connection.get("headers")
    endpoint = endpoint_for(service, wire, name, base_url, api_key, headers, signer)
    target = Target(name, f"{wire.name}:{service.name}:{fingerprint(endpoint.base_url)}", service, profile or Profile())
    require(isinstance(price := connection.get("price"), Price | None), "price", "a gx.Price", price)
    info = ModelInfo(
        name,
        service.name,
        fingerprint(endpoint.place),
        wire.name,
        options,
        price or ListPrice(service.name),
        header_digest(getattr(client, "headers", None), headers),
    )
    return WireModel(info, wire, target, ApiClient(endpoint, wire.error, idle_timeout, client))


def uses_cloud_sdk(credentials: object, connection: Connection) -> bool:
    """Tell whether a cloud's SDK signs. What it finds in the environment never goes to a `base_url` given in code."""
    has_key = connection.get("api_key") or "authorization" in (
        str(each).lower() for each in connection.get("headers") or ()
    )
    if has_key and credentials is not None:
        raise OptionsError("give api_key or credentials, not both")
    return credentials is not None or not (has_key or connection.get("base_url") is not None)
