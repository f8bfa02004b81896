"""Builds a model on Google's Vertex AI, from the Gemini or Anthropic wire and google-auth's credentials."""

import os
import re
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Unpack
from urllib.parse import quote

from golato_rx.services.build import Connection, build_model, uses_cloud_sdk
from golato_rx.services.credentials import Renewable, Signature
from golato_rx.services.profiles import profile_for
from golato_rx.services.wire_model import WireModel
from golato_rx.transport.request import Outgoing
from golato_rx.values.checks import require
from golato_rx.values.errors import AuthenticationFailed, ConnectionFailed, OptionsError
from golato_rx.values.extras import needs_extra
from golato_rx.values.request import Options, Request
from golato_rx.wires.anthropic.wire import ANTHROPIC
from golato_rx.wires.gemini.wire import GEMINI
from golato_rx.wires.shared.encoding import Encoded, Target
from golato_rx.wires.shared.service import Service

_SCOPES = ["https://www.googleapis.com/auth/cloud-platform"]
_VERSIONS = {"2023-06-01": "vertex-2023-10-16"}  # Anthropic's earlier API version has another name here.
_PASTED_ENDPOINT = r"/v1(beta1)?/projects/.+/(?P<model>[^/:]+):\w+"


def vertex(
    name: str,
    *,
    project: str | None = None,
    location: str | None = None,
    credentials: Any = None,
    **connection: Unpack[Connection],
) -> WireModel:
    """Build the model that `gx.model("vertex:name")` gives."""
    project = _setting("project", project, "GOOGLE_CLOUD_PROJECT", r"[\w.:-]+", "my-project")
    location = _setting("location", location, "GOOGLE_CLOUD_LOCATION", r"[a-z0-9-]+", "global")
    bare = name.rpartition("/")[2]
    require(bare.strip() and ".." not in name, "the model's name", 'text such as "gemini-3.8-flash"', name)
    is_claude = bare.startswith("claude")
    resource = _resource(name, f"projects/{project}/locations/{location}", "anthropic" if is_claude else "google")
    wire, encode = (ANTHROPIC, _EncodeClaude(resource)) if is_claude else (GEMINI, _EncodeGemini(resource))
    wire = replace(wire, encode=encode, key_header=None, endpoint=_PASTED_ENDPOINT)
    service = Service("vertex", wire.name, _address(location), url_variable="GOOGLE_VERTEX_BASE_URL")
    signer = _signer(credentials) if uses_cloud_sdk(credentials, connection) else None
    return build_model(wire, name, service, profile_for(wire.name, "vertex", bare), signer, **connection)


def _setting(keyword: str, given: str | None, variable: str, pattern: str, example: str) -> str:
    if not (value := given or os.environ.get(variable, "").strip()):
        raise OptionsError(f'vertex needs a {keyword}: set {variable}, or pass {keyword}, as in "{example}"')
    require(re.fullmatch(pattern, str(value)), keyword, f'a name such as "{example}"', value)
    return str(value)


def _address(location: str) -> str:
    if location in ("us", "eu"):
        return f"https://aiplatform.{location}.rep.googleapis.com"
    return f"https://{'' if location == 'global' else f'{location}-'}aiplatform.googleapis.com"


def _resource(name: str, parent: str, publisher: str) -> str:
    """Give a model's whole resource name. `name` may be bare, `publisher/name`, or any tail of the whole one."""
    if not name.startswith(("projects/", "publishers/", "endpoints/")):
        named, _, bare = name.removeprefix("models/").rpartition("/")
        name = f"publishers/{named or publisher}/models/{bare}"
    return quote(name if name.startswith("projects/") else f"{parent}/{name}", "/@:")


@dataclass(frozen=True)
class _EncodeGemini:
    resource: str

    def __call__(self, request: Request, options: Options, target: Target) -> Encoded:
        encoded = GEMINI.encode(request, options, target)
        return replace(encoded, path=f"/v1beta1/{self.resource}:{encoded.path.rpartition(':')[2]}")


@dataclass(frozen=True)
class _EncodeClaude:
    resource: str

    def __call__(self, request: Request, options: Options, target: Target) -> Encoded:
        encoded = ANTHROPIC.encode(request, options, target)
        body, headers = dict(encoded.body), dict(encoded.headers)
        version = headers.pop("anthropic-version")
        body["anthropic_version"] = _VERSIONS.get(version, version)
        del body["model"]
        if not options.streams:
            del body["stream"]
        path = f"/v1/{self.resource}:{'streamRawPredict' if options.streams else 'rawPredict'}"
        return replace(encoded, path=path, body=body, headers=headers)


def _signer(credentials: Any) -> "_Signer":
    with needs_extra("vertex"):
        import google.auth  # noqa: F401
    if credentials is not None and not hasattr(credentials, "refresh"):
        raise OptionsError("credentials must be google-auth's, such as google.auth.default()[0]")
    return _Signer(Renewable(_FetchToken(credentials), _is_fresh))


class _AccessToken(NamedTuple):
    source: Any  # google-auth's credentials.
    signature: Signature


def _is_fresh(token: _AccessToken) -> bool:
    return bool(token.source.valid) and (token.source.token,) == token.signature.secrets


@dataclass(frozen=True, repr=False)
class _FetchToken:
    """Gets an access token from google-auth. It blocks, so it runs on a thread."""

    given: Any

    def __call__(self, previous: _AccessToken | None) -> _AccessToken:
        with needs_extra("vertex"):
            import google.auth
            from google.auth import credentials, exceptions
            from google.auth.transport.requests import Request as Transport

        try:
            source = previous.source if previous else self.given or google.auth.default(scopes=_SCOPES)[0]
            source = credentials.with_scopes_if_required(source, _SCOPES)  # type: ignore[no-untyped-call]
            if not source.valid or (previous and _is_fresh(previous)):  # A fresh one is here because it was refused.
                source.refresh(Transport())
        except exceptions.DefaultCredentialsError as error:
            fix = "run `gcloud auth application-default login`, or set GOOGLE_APPLICATION_CREDENTIALS, or pass api_key"
            raise AuthenticationFailed(f"vertex found no credentials: {fix} ({error})") from None
        except exceptions.GoogleAuthError as error:
            if isinstance(error, exceptions.TransportError) or error.retryable:
                raise ConnectionFailed(f"could not reach the source of the Google token ({error})") from None
            raise
        headers = {"authorization": f"Bearer {source.token}"}
        if quota_project := getattr(source, "quota_project_id", None):
            headers["x-goog-user-project"] = quota_project
        return _AccessToken(source, Signature(headers, (source.token,)))


@dataclass(frozen=True, repr=False)
class _Signer:
    token: Renewable[_AccessToken]

    async def __call__(self, request: Outgoing, refused: Signature | None) -> Signature:
        return (await self.token.get(lambda each: each.signature == refused)).signature
