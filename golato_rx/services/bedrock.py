"""Builds a model on Amazon Bedrock, with its address and with signatures from botocore's credentials."""

import re
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Unpack

from golato_rx.services.aws_settings import profile_setting, variable
from golato_rx.services.bedrock_model import BedrockModel
from golato_rx.services.build import Connection, build_model, uses_cloud_sdk
from golato_rx.services.credentials import Renewable, Signature
from golato_rx.services.profiles import profile_for
from golato_rx.services.wire_model import WireModel
from golato_rx.transport.request import Outgoing
from golato_rx.values.checks import require
from golato_rx.values.errors import AuthenticationFailed, ConnectionFailed, OptionsError
from golato_rx.values.extras import needs_extra
from golato_rx.wires.bedrock.families import family_of
from golato_rx.wires.bedrock.wire import BEDROCK
from golato_rx.wires.shared.service import Service

_KEY_VARIABLE = "AWS_BEARER_TOKEN_BEDROCK"
_DOMAINS = {"cn": "amazonaws.com.cn", "eusc": "amazonaws.eu"}


def bedrock(
    name: str, *, region: str | None = None, credentials: Any = None, **connection: Unpack[Connection]
) -> WireModel:
    """Build the model that `gx.model("bedrock:name")` gives."""
    in_arn = re.match(r"arn:[^:]+:[^:]+:([^:]+)", name)
    region = region or variable("AWS_REGION") or variable("AWS_DEFAULT_REGION")
    region = region or (in_arn[1] if in_arn else profile_setting("region"))
    has_address = connection.get("base_url") is not None
    signs = uses_cloud_sdk(credentials, connection) and (credentials is not None or not variable(_KEY_VARIABLE))
    url_variable = next(filter(variable, ("AWS_ENDPOINT_URL_BEDROCK_RUNTIME", "AWS_ENDPOINT_URL")), None)
    if not region and (signs or not (has_address or url_variable)):
        raise OptionsError('bedrock needs a region: set AWS_REGION, or pass region, as in "us-east-1"')
    require(not region or re.fullmatch(r"[a-z0-9-]+", str(region)), "region", 'a name such as "us-east-1"', region)

    url = f"https://bedrock-runtime.{region}.{_DOMAINS.get(region.partition('-')[0], 'amazonaws.com')}"
    service = Service("bedrock", "bedrock", url, (_KEY_VARIABLE,), url_variable)
    claude = re.search(r"claude-.*", name)
    profile = profile_for("anthropic", "bedrock", claude[0]) if claude else family_of(name).profile
    built = build_model(BEDROCK, name, service, profile, _signer(region, credentials) if signs else None, **connection)
    api = built._api
    if not (has_address or url_variable) and _wants_fips():
        # The FIPS host serves the same models, so they keep their identity in caches and checkpoints.
        fips_url = url.replace("bedrock-runtime", "bedrock-runtime-fips")
        api = replace(api, endpoint=replace(api.endpoint, base_url=fips_url))
    return BedrockModel(built.info, built.wire, built.target, api)


def _wants_fips() -> bool:
    return (variable("AWS_USE_FIPS_ENDPOINT") or profile_setting("use_fips_endpoint")).lower() == "true"


def _signer(region: str, credentials: Any) -> "_Signer":
    with needs_extra("bedrock"):
        import botocore  # noqa: F401
    if credentials is not None and not hasattr(credentials, "get_frozen_credentials"):
        raise OptionsError("credentials must be botocore's, such as boto3.Session().get_credentials()")
    return _Signer(region, Renewable(_FindKeys(credentials), _is_fresh))


class _Keys(NamedTuple):
    source: Any  # botocore's credentials, which may refresh themselves.
    frozen: Any

    @property
    def secrets(self) -> tuple[str, ...]:
        return self.frozen.access_key, self.frozen.secret_key, self.frozen.token or ""


def _is_fresh(keys: _Keys) -> bool:
    return not (hasattr(keys.source, "refresh_needed") and keys.source.refresh_needed())


@dataclass(frozen=True, repr=False)
class _FindKeys:
    """Looks up the AWS keys, or refreshes them. It blocks, so it runs on a thread."""

    given: Any

    def __call__(self, previous: _Keys | None) -> _Keys:
        import botocore.auth  # It is imported here, so that the event loop does not wait for it.
        import botocore.exceptions
        import botocore.session

        try:
            # Keys that were refused while they seemed fresh are looked up anew: their file may have been rewritten.
            source = previous.source if previous and not _is_fresh(previous) else self.given
            if (source := source or botocore.session.Session().get_credentials()) is None:
                raise AuthenticationFailed(
                    f"bedrock found no credentials: set {_KEY_VARIABLE}, or AWS_PROFILE, or AWS_ACCESS_KEY_ID and "
                    "AWS_SECRET_ACCESS_KEY, or pass api_key"
                )
            return _Keys(source, source.get_frozen_credentials())
        except (botocore.exceptions.ConnectionError, botocore.exceptions.HTTPClientError) as error:
            raise ConnectionFailed(f"could not reach the source of the AWS credentials ({error})") from None


@dataclass(frozen=True, repr=False)
class _Signer:
    """Signs each request with AWS's Signature Version 4."""

    region: str
    keys: Renewable[_Keys]

    async def __call__(self, request: Outgoing, refused: Signature | None) -> Signature:
        keys = await self.keys.get(lambda each: refused is not None and each.secrets == refused.secrets)
        from botocore.auth import SigV4Auth
        from botocore.awsrequest import AWSRequest

        # A proxy may rewrite other headers, and AWS asks only for these.
        headers = {name: value for name, value in request.headers.items() if re.match("x-amz|host$|content-type", name)}
        signed = AWSRequest(request.method, request.url, headers, b"".join(request.content))
        SigV4Auth(keys.frozen, "bedrock", self.region).add_auth(signed)
        return Signature(dict(signed.headers.items()), keys.secrets)
