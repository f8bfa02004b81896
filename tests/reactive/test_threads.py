"""Streams that cross threads, and the loop that all blocking callers share."""

import asyncio
import subprocess
import sys
import textwrap
import threading
import tracemalloc
from pathlib import Path

import pytest
import reactivex as rx
from reactivex import operators as ops
from reactivex.scheduler.eventloop import AsyncIOScheduler

import golato_rx as gx
from tests.loopback import answer, eventually


def printed_by(*arguments):
    done = subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True, timeout=60)
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


@pytest.mark.parametrize("operator", [ops.debounce(0.01), ops.delay(0.01), ops.flat_map(rx.of)])
async def test_iterate_hears_a_source_fed_from_another_thread(operator):
    keys = rx.create(lambda observer, _: threading.Timer(0.05, observer.on_next, ["hello"]).start())
    async with gx.iterate(keys.pipe(operator)) as texts:
        assert await anext(texts) == "hello"


async def test_another_thread_can_cancel_a_timer_while_the_loop_is_busy():
    scheduler, fired = gx.scheduler_for(), []
    timers = [scheduler.schedule_relative(seconds, lambda *_: fired.append("cancelled")) for seconds in (0.0, 0.001)]

    async def dispose():
        for timer in timers:
            timer.dispose()

    thread = threading.Thread(target=lambda: asyncio.run(dispose()))
    thread.start()
    thread.join()
    scheduler.schedule_relative(0.01, lambda *_: fired.append("kept"))
    await eventually(lambda: fired)
    assert fired == ["kept"]


def test_a_flows_timers_follow_virtual_time_or_else_a_loop(time):
    def wait(seconds):
        timer = rx.defer(lambda scheduler: rx.timer(seconds, scheduler=gx.scheduler_for(scheduler)))
        return timer.map(lambda _: threading.current_thread().name)

    assert time.run(wait(60.0)) == [(60, "MainThread")]
    assert wait(0.001).run() == "golato_rx"
    assert isinstance(gx.scheduler_for(), AsyncIOScheduler)


@pytest.mark.parametrize("error", [SystemExit(3), KeyboardInterrupt(), GeneratorExit()])
def test_what_a_timers_callback_raises_reaches_the_reader(error):
    def leave(_):
        raise error

    with pytest.raises(type(error)):
        list(gx.iterate(rx.timer(0.001).map(leave)))


def test_the_shared_loop_outlives_a_callback_that_exits(caplog):
    gx.scheduler_for().schedule(lambda *_: sys.exit())
    assert gx.generate_sync(gx.testing.scripted("Hello"), "Hi").ok
    assert "tried to end the shared event loop" in caplog.text


def test_a_thread_that_outlives_the_main_one_can_look_up_a_host(server):
    script = """
        import sys, threading
        import golato_rx as gx

        def work():
            threading.main_thread().join()
            print(gx.generate_sync(gx.chat("m", base_url=sys.argv[1]), "Hi").unwrap().text)

        threading.Thread(target=work).start()
    """
    url = server(answer("ok")).url.replace("127.0.0.1", "localhost")
    assert printed_by("-c", textwrap.dedent(script), url) == ["ok"]


@pytest.mark.parametrize("first", ["", "import golato_rx"])
def test_greenlets_can_block_at_once(server, first):
    pytest.importorskip("gevent")
    script = f"""
        {first}
        import gevent.monkey
        gevent.monkey.patch_all()
        import sys, time
        import golato_rx as gx

        def nap() -> str:
            time.sleep(0.01)
            return "rested"

        def work():
            assert gx.generate_sync(gx.testing.scripted(gx.testing.call("nap"), "Done"), "Hi", tools=[nap]).ok
            return list(gx.iterate(gx.observe(gx.chat("m", base_url=sys.argv[1]), "Hi").pipe(gx.text())))[-1]

        print(*[each.get() for each in [gevent.spawn(work) for _ in range(3)]])
    """
    url = server(answer("ok")).url.replace("127.0.0.1", "localhost")
    assert printed_by("-c", textwrap.dedent(script), url) == ["ok ok ok"]


async def test_unread_snapshots_of_a_text_take_little_memory_and_all_arrive():
    def texts():
        yield from ("word " * count for count in range(4000))
        yield from ["other " * 100, "short", 7, "other " * 101, "other " * 101]

    tracemalloc.start()
    try:
        async with gx.iterate(rx.from_iterable(texts())) as snapshots:
            await asyncio.sleep(0)
            assert tracemalloc.get_traced_memory()[0] < 2_000_000  # They add up to 40 MB.
            for text in texts():
                assert await anext(snapshots) == text
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("example", "lines"),
    [
        ("cancel_on_type", ["Suggestions for 'fjords'"]),
    ],
)
def test_an_example_prints(example, lines, monkeypatch):
    monkeypatch.delenv("GOLATO_MODEL", raising=False)
    assert printed_by(Path(__file__).parents[2] / "examples" / "flows" / f"{example}.py")[-len(lines) :] == lines


class Leave(BaseException):
    pass


def leaving_at(place, error):
    """A run whose user code raises `error` at that place."""

    def leave(*_):
        raise error

    async def in_async(*_):
        raise error

    model = gx.testing.scripted("a")
    events = {
        "operator": lambda: gx.observe(model, "Hi").pipe(gx.only(gx.TextDelta), ops.map(leave)),
        "timer": lambda: gx.observe(model, "Hi").pipe(ops.delay(0.001), ops.map(leave)),
        "model": lambda: gx.observe(gx.custom_model("m")(in_async), "Hi"),
        "flow": lambda: gx.observe(gx.flow(leave), "Hi"),
        "prepare": lambda: gx.observe(model, "Hi", stages=[gx.prepare(leave)]),
        "check": lambda: gx.observe(gx.validate(model, in_async), "Hi"),
    }.get(place, lambda: gx.observe(model, "Hi"))
    run = gx.start(events())
    if place == "on":
        run.on(lambda event: isinstance(event, gx.TextDelta) and leave())
    elif place == "on_result":
        run.on_result(leave)
    return run


@pytest.mark.parametrize("error", [SystemExit, KeyboardInterrupt, Leave])
@pytest.mark.parametrize("place", ["on", "on_result", "operator", "timer", "model", "flow", "prepare", "check"])
def test_an_exit_in_users_code_ends_its_run_and_is_raised_in_the_waiter(place, error):
    with pytest.raises(error):
        leaving_at(place, error()).wait(3)


def test_subscribing_to_a_runs_events_starts_it():
    events = gx.stream(gx.testing.scripted("Hello"), "Hi").events
    assert events.pipe(gx.accumulate()).run().history[0] == gx.user("Hi")
