"""Works out where a model's requests go, and with which key. An environment's key never goes to a URL given in code."""

import base64
import hashlib
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import SplitResult, quote, unquote, urlsplit

from golato_rx.services.credentials import KeyFunction, KeyFunctionSigner, KeyHeader, Signer
from golato_rx.transport.request import HttpRequest, Outgoing
from golato_rx.transport.secrets import SECRET_NAME, secrets_in
from golato_rx.values.errors import OptionsError
from golato_rx.wires.shared.service import Service
from golato_rx.wires.shared.wire import Wire

_HEADER_NAME = re.compile(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+")
_HEADER_VALUE = re.compile(r"[\t\x20-\x7e]*")
_AZURE_HOST = re.compile(r"\.azure(-api)?\.(com|net|us|cn)$")
_URL_PUNCTUATION = "%/:?@!$&'()*+,;="
_COMMON_HEADERS = {
    "content-type": "application/json",
    "accept": "text/event-stream, application/json",
    "accept-encoding": "identity",
    "user-agent": "golato_rx",
}


@dataclass(frozen=True, slots=True, repr=False)
class Endpoint:
    """A model's address, with the headers and credentials that each request to it gets."""

    base_url: str
    query: str
    headers: Mapping[str, str] = field(hash=False)
    secrets: tuple[str, ...]
    signer: Signer | None = field(hash=False)

    @property
    def place(self) -> str:
        """The base URL with its query, which may choose a deployment. It holds no secret."""
        fields = [each for each in self.query.split("&") if not SECRET_NAME.search(each.partition("=")[0])]
        return f"{self.base_url}?{'&'.join(sorted(fields))}".removesuffix("?")

    def outgoing(self, request: HttpRequest) -> Outgoing:
        """Add the address and the model's headers. Those win, but for the body's type and lists of beta features."""
        own = {name.lower(): value for name, value in request.headers.items()}
        headers = _COMMON_HEADERS | own | dict(self.headers)
        for name, value in own.items():
            if name == "content-type":
                headers[name] = value
            elif name.endswith("-beta") and value not in headers[name]:
                headers[name] += f",{value}"
        query = self.query and f"{'&' if '?' in request.path else '?'}{self.query}"
        return Outgoing(request.method, self.base_url + request.path + query, headers, request.content)


def endpoint_for(
    service: Service,
    wire: Wire,
    model: str,
    base_url: str | None,
    api_key: str | KeyFunction | None,
    headers: Mapping[str, str] | None,
    signer: Signer | None,
) -> Endpoint:
    given, key_header = _checked_headers(headers or {}), wire.key_header
    if base_url is None:
        base_url = _default_url(service, wire)
        variable = next((name for name in service.key_variables if os.environ.get(name, "").strip()), None)
        has_key = api_key or signer or any(map(SECRET_NAME.search, given))
        if variable and api_key is None and not signer and not given.keys() & {"authorization", "api-key", key_header}:
            api_key = os.environ[variable]
            key_header = None if variable.endswith("AUTH_TOKEN") else key_header
        elif not has_key and service.key_variables and service.needs_key and service.url in (base_url, None):
            raise OptionsError(f"{service.name} needs a key: set {service.key_variables[0]}, or pass api_key")

    parts = _checked_url(base_url)
    auth, login = {}, [unquote(parts.username or ""), unquote(parts.password or "")]
    if parts.username:
        auth["authorization"] = f"Basic {base64.b64encode(':'.join(login).encode()).decode()}"
    header = KeyHeader(key_header, is_azure=bool(_AZURE_HOST.search(parts.hostname or "")))
    if callable(api_key):
        signer = KeyFunctionSigner(api_key, header)
    elif api_key:
        auth |= header.holding(api_key := _checked_value("the API key", api_key))
    query = [each for each in quote(parts.query, _URL_PUNCTUATION).split("&") if each != "alt=sse"]
    named = [*auth.items(), *given.items(), *(each.partition("=")[::2] for each in query)]
    secrets = {*secrets_in(named), login[1] or login[0], api_key if isinstance(api_key, str) else ""}
    path = quote(without_endpoint(parts.path, wire, model), _URL_PUNCTUATION)
    address = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{path}"
    return Endpoint(address, "&".join(query), auth | given, tuple(sorted(secrets)), signer)


def fingerprint(base_url: str) -> str:
    """Make a digest that stands for an address in stored messages, which may travel further than the URL should."""
    return hashlib.sha256(base_url.encode()).hexdigest()[:8]


def without_endpoint(url: str, wire: Wire, model: str | None = None) -> str:
    """Cut the wire's own path off a URL. Users paste the whole address that they found in a provider's example."""
    url = url.rstrip("/")
    if not (pasted := wire.endpoint and re.search(f"(?:{wire.endpoint})$", url)):
        return url
    named = unquote(pasted.groupdict().get("model") or "")
    if model and named and named not in (model, model.rpartition("/")[2]):
        raise OptionsError(f"base_url ends in the model {named!r}, but the model's name is {model!r}")
    return url[: pasted.start()]


def _default_url(service: Service, wire: Wire) -> str:
    if url := os.environ.get(service.url_variable or "", "").strip().rstrip("/"):
        if not (suffix := service.url_suffix):
            return url
        # The variable may hold all of the suffix, its start or none.
        return without_endpoint(url, wire).removesuffix(suffix).removesuffix(suffix.rpartition("/")[0]) + suffix
    if service.url is None:
        fix = f"set {service.url_variable}, or pass base_url" if service.url_variable else "pass base_url"
        raise OptionsError(f"{service.name} needs an address: {fix}")
    return service.url


def _checked_url(url: str) -> SplitResult:
    try:
        parts = urlsplit(url.strip())
        if (
            parts.scheme not in ("http", "https")
            or not (parts.hostname or "").encode("idna")
            or parts.port == 0
            or re.search(r"[\x00-\x20\x7f\ud800-\udfff]", url.strip())
        ):
            raise ValueError
    except (ValueError, AttributeError, TypeError):
        raise OptionsError('base_url must be an http or https URL, such as "http://localhost:8080/v1"') from None
    return parts


def _checked_headers(headers: Mapping[str, str]) -> dict[str, str]:
    if not (
        isinstance(headers, Mapping) and all(isinstance(name, str) and _HEADER_NAME.fullmatch(name) for name in headers)
    ):
        raise OptionsError("headers must be a dict from header names to text")
    return {name.lower(): _checked_value(f"the header {name}", value) for name, value in headers.items()}


def _checked_value(what: str, value: object) -> str:
    """Check a header's value. The error never shows it, since it may be a key."""
    if not (isinstance(value, str) and _HEADER_VALUE.fullmatch(value.strip())):
        raise OptionsError(f"{what} must be one line of ASCII text")
    return value.strip()
