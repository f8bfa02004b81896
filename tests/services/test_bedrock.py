"""Bedrock's addresses and signatures, with made-up credentials."""

import asyncio
import datetime
import json
import pickle
import re
import sys
import threading

import httpx
import pytest
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials, DeferredRefreshableCredentials
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import golato_rx as gx
from golato_rx.integrations.otel import traced
from tests.leaks import shown_by
from tests.loopback import Response, eventually
from tests.wires.converse import exception, stream
from tests.wires.wires import NOVA, Provider

KEYS = Credentials("AKIAMADEUP0000000001", "MadeUp/Secret+Key1", "MadeUp/Session+Token1==")
ARN = "arn:aws:bedrock:eu-west-1:123456789012:inference-profile/eu.anthropic.claude-haiku-4-5-20251001-v1:0"


@pytest.fixture
def aws(server, monkeypatch):
    """A Bedrock on loopback, which the environment names together with keys."""
    provider = server(stream("ok"))
    variables = {"REGION": "eu-west-1", "ENDPOINT_URL_BEDROCK_RUNTIME": provider.url, "SESSION_TOKEN": KEYS.token}
    for name, value in (variables | {"ACCESS_KEY_ID": KEYS.access_key, "SECRET_ACCESS_KEY": KEYS.secret_key}).items():
        monkeypatch.setenv(f"AWS_{name}", value)
    return provider


def recomputed(url, sent):
    names = re.search(r"SignedHeaders=([^,]+)", sent.headers["authorization"])[1].split(";")
    request = AWSRequest(sent.method, url + sent.path, {name: sent.headers[name] for name in names}, sent.content)
    request.context["timestamp"] = sent.headers["x-amz-date"]
    auth = SigV4Auth(KEYS, "bedrock", "eu-west-1")
    return auth.signature(auth.string_to_sign(request, auth.canonical_request(request)), request)


@pytest.mark.parametrize("own_client", [False, True])
@pytest.mark.parametrize("prompt", ["é", "x" * 600_000], ids=["small", "large"])
@pytest.mark.parametrize("name", ["us.amazon.nova-2-lite-v1:0", ARN])
async def test_botocore_recomputes_the_signature_from_the_bytes_that_arrived(aws, name, prompt, own_client):
    async with httpx.AsyncClient() as client:
        model = gx.model(f"bedrock:{name}", client=client if own_client else None, headers={"X-Amzn-Trace": "on"})
        assert (await gx.generate(model, prompt)).unwrap().text == "ok"
    [sent] = aws.requests
    assert sent.path == f"/model/{name.replace(':', '%3A').replace('/', '%2F')}/converse-stream"
    assert sent.headers["authorization"].endswith(f"Signature={recomputed(aws.url, sent)}")
    assert sent.headers["x-amz-security-token"] == KEYS.token


async def test_a_bearer_token_comes_before_signing_and_needs_no_extra(aws, monkeypatch):
    monkeypatch.setitem(sys.modules, "botocore", None)
    with pytest.raises(ImportError, match=r"golato_rx\[bedrock\]"):
        gx.model(NOVA)
    monkeypatch.setenv("AWS_BEARER_TOKEN_BEDROCK", "from-env")
    for model in (gx.model(NOVA), gx.model(NOVA, api_key="mine")):
        assert (await gx.generate(model, "Hi")).ok
    assert [each.headers["authorization"] for each in aws.requests] == ["Bearer from-env", "Bearer mine"]


async def test_only_credentials_given_in_code_go_to_an_address_given_in_code(aws, monkeypatch):
    monkeypatch.setenv("AWS_BEARER_TOKEN_BEDROCK", "from-env")
    for keywords in ({}, {"credentials": KEYS}):
        assert (await gx.generate(gx.model(NOVA, base_url=aws.url, **keywords), "Hi")).ok
    bare, signed = aws.requests
    assert not bare.headers.keys() & {"authorization", "x-amz-security-token"}
    assert signed.headers["authorization"].endswith(recomputed(aws.url, signed))


@pytest.mark.parametrize(
    ("name", "region", "host"),
    [
        (NOVA, "us-west-2", "us-west-2.amazonaws.com"),
        (NOVA, "cn-north-1", "cn-north-1.amazonaws.com.cn"),
        (f"bedrock:{ARN}", None, "eu-west-1.amazonaws.com"),
    ],
)
async def test_the_address(name, region, host):
    provider = Provider(name, region=region)
    await provider.body()
    assert provider.sent[0].url.host == f"bedrock-runtime.{host}"


async def test_what_is_missing_names_the_fix(aws, monkeypatch):
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    error = (await gx.generate(gx.model(NOVA), "Hi")).error
    assert (type(error), "AWS_ACCESS_KEY_ID" in str(error), aws.requests) == (gx.AuthenticationFailed, True, [])
    monkeypatch.delenv("AWS_REGION")
    with pytest.raises(gx.OptionsError, match="AWS_REGION"):
        gx.model(NOVA)
    with pytest.raises(gx.OptionsError, match="region"):
        gx.model("ollama:m", region="us-east-1")


async def test_no_credential_shows_though_aws_quotes_the_request(aws):
    def echo(sent):
        return Response(json.dumps({"message": f"{sent.headers} for {KEYS.access_key}"}).encode(), status=403)

    aws.responses, model = [echo], gx.model(NOVA)
    *events, result = await gx.observe(model, "Hi").pipe(gx.with_result()).to_list()
    shown = f"{model!r} {model.info!r} {events!r} {shown_by(result.error)} {pickle.dumps((model, result))}"
    assert (type(result.error), len(aws.requests)) == (gx.AuthenticationFailed, 1)
    assert ("MADEUP" in shown.upper(), aws.requests[0].headers["authorization"][-20:] in shown) == (False, False)


def test_no_credential_reaches_a_span_stored_events_or_a_checkpoint(aws, tmp_path, monkeypatch):
    aws.responses = [
        lambda sent: stream("par", stop=None) + exception("validationException", str(sent.headers)),
        stream("ok"),
    ]
    exporter, tracing = InMemorySpanExporter(), TracerProvider()
    tracing.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr(trace, "get_tracer_provider", lambda: tracing)
    model = gx.model(NOVA)
    stored = list(gx.iterate(gx.observe(model, "Hi").pipe(traced(content=True), gx.dump_events())))
    list(gx.extract(model, gx.Instruct("{{n}}"), [{"n": 1}], key="n", checkpoint=tmp_path / "job.db"))
    spans = "".join(span.to_json() for span in exporter.get_finished_spans())
    shown = f"{stored} {spans} {(tmp_path / 'job.db').read_bytes()}"
    assert ("[redacted]" in str(stored), "aws.bedrock" in spans, "MADEUP" in shown.upper()) == (True, True, False)


async def test_one_refresh_serves_all_who_wait_and_blocks_no_loop(aws):
    threads, may_answer = [], threading.Event()

    def refresh():
        threads.append(threading.current_thread())
        may_answer.wait(10)
        expiry = datetime.datetime.now(datetime.UTC) + datetime.timedelta(hours=1)
        return {"access_key": "AKIAMADEUP", "secret_key": "s", "token": "t", "expiry_time": expiry.isoformat()}

    model = gx.model(NOVA, credentials=DeferredRefreshableCredentials(refresh, "test"))
    first, *runs = [gx.stream(model, "Hi") for _ in range(30)]
    elsewhere = asyncio.create_task(asyncio.to_thread(gx.generate_sync, model, "Hi"))
    await eventually(lambda: threads)
    first.cancel()
    await first.result()
    may_answer.set()
    assert all([(await run.result()).ok for run in runs]) and (await elsewhere).ok
    assert len(threads) == 1 and threads != [threading.current_thread()]


def test_keys_that_expire_in_the_middle_of_a_job_cost_no_row(aws, monkeypatch):
    def respond(sent):
        if len(aws.requests) == 20:
            monkeypatch.setenv("AWS_SESSION_TOKEN", "renewed")
        is_expired = len(aws.requests) >= 20 and sent.headers["x-amz-security-token"] != "renewed"
        return Response(b'{"message": "The security token is expired"}', status=403) if is_expired else stream("ok")

    aws.responses, rows = [respond], [{"n": n} for n in range(50)]
    model = pickle.loads(pickle.dumps(gx.model(NOVA)))
    assert [each.result.ok for each in gx.extract(model, gx.Instruct("{{n}}"), rows, max_retries=0)] == [True] * 50


@pytest.mark.parametrize(
    ("variables", "host"),
    [
        ({}, "bedrock-runtime.eu-north-1"),
        ({"AWS_REGION": "us-east-2", "AWS_USE_FIPS_ENDPOINT": "True"}, "bedrock-runtime-fips.us-east-2"),
        ({"AWS_PROFILE": "gov"}, "bedrock-runtime-fips.us-gov-west-1"),
        ({"AWS_PROFILE": "gov", "AWS_USE_FIPS_ENDPOINT": "false"}, "bedrock-runtime.us-gov-west-1"),
    ],
)
async def test_the_profile_gives_the_region_and_asks_for_fips(monkeypatch, tmp_path, variables, host):
    settings = "[default]\nregion = eu-north-1\n[profile gov]\nregion = us-gov-west-1\nuse_fips_endpoint = true\n"
    plain = Provider(NOVA, region=host.partition(".")[2]).model
    (tmp_path / "aws-config").write_text(settings)
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    provider = Provider(NOVA, region=None)
    await provider.body()
    assert provider.sent[0].url.host == f"{host}.amazonaws.com"
    assert provider.model.info == plain.info
