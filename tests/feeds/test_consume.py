import asyncio
import contextvars
import gc
import random
import signal
import threading
import weakref

import pytest
import reactivex as rx

import golato_rx as gx
from golato_rx.testing import scripted
from tests.loopback import eventually, eventually_sync


class Broker:
    """A source that records its pulls, and then waits for more, as a real one does."""

    def __init__(self, items):
        self.queue = asyncio.Queue()
        self.pulled, self.is_closed, self.is_waiting = [], False, False
        for item in items:
            self.queue.put_nowait(item)

    async def __aiter__(self):
        try:
            while True:
                self.is_waiting = True
                item = await self.queue.get()
                self.is_waiting = False
                if isinstance(item, Exception):
                    raise item
                self.pulled.append(item)
                yield item
        finally:
            self.is_closed = True


async def double(item):
    return item * 2


async def turns(count=20):
    for _ in range(count):
        await asyncio.sleep(0)


async def read(feed):
    """The items that the loop is given, and the error that ends it."""
    given = []
    try:
        async for item, _ in feed:
            given.append(item)
    except Exception as error:
        return given, error
    return given, None


async def test_it_gives_each_item_with_its_result():
    assert [pair async for pair in gx.consume([1, 2, 3], double, ordered=True)] == [(1, 2), (2, 4), (3, 6)]
    assert [pair async for pair in gx.consume([], double)] == []


def test_it_works_without_an_event_loop_and_in_the_callers_context():
    user = contextvars.ContextVar("user")
    user.set("Ada")

    async def greet(item):
        return f"{user.get()} {item}"

    with gx.consume(range(40), greet, concurrency=3, ordered=True) as feed:
        assert list(feed) == [(item, f"Ada {item}") for item in range(40)]


async def test_an_item_keeps_its_room_until_the_loop_asks_for_the_next():
    broker = Broker(range(100))
    async with gx.consume(broker, double, concurrency=3) as feed:
        await anext(feed)
        await turns()
        assert broker.pulled == [0, 1, 2]
        await anext(feed)
        await turns()
        assert broker.pulled == [0, 1, 2, 3]


async def test_the_next_item_of_a_key_begins_once_the_loop_has_dealt_with_the_last():
    begun = []

    async def note(item):
        begun.append(item)

    async with gx.consume(["a1", "a2", "b1"], note, key=lambda item: item[0]) as feed:
        assert await anext(feed) == ("a1", None)
        await turns()
        assert begun == ["a1", "b1"]
        assert [item async for item, _ in feed] == ["b1", "a2"]


@pytest.mark.parametrize("seed", range(60))
async def test_any_feed_keeps_its_bound_and_its_orders(seed):
    chance = random.Random(seed)
    concurrency, ordered = chance.randint(1, 6), chance.random() < 0.5
    keys = [chance.randrange(4) for _ in range(40)]
    bad = chance.choice([None, chance.randrange(40)])
    drain_at = chance.choice([None, chance.randrange(40)])
    broker, begun, dealt_with = Broker(range(40)), [], []

    async def work(item):
        assert all(each in dealt_with for each in range(item) if keys[each] == keys[item])
        begun.append(item)
        await turns(chance.randrange(8))
        if item == bad:
            raise KeyError(item)

    error = None
    feed = gx.consume(broker, work, concurrency=concurrency, key=keys.__getitem__, ordered=ordered)
    try:
        async for item, _ in feed:
            await turns(chance.randrange(4))
            assert len(broker.pulled) - len(dealt_with) <= concurrency
            assert not broker.is_closed
            dealt_with.append(item)
            if item == drain_at or len(dealt_with) == 40:
                feed.drain()
    except KeyError as raised:
        error = raised

    has_failed = bad in begun
    lost = [each for each in broker.pulled if has_failed and each >= bad and (ordered or keys[each] == keys[bad])]
    expected = [each for each in broker.pulled if each not in lost]
    assert (dealt_with if ordered else sorted(dealt_with)) == expected
    assert (error is not None, broker.is_closed) == (has_failed, True)
    assert asyncio.all_tasks() == {asyncio.current_task()}


async def test_a_pull_that_waits_outlasts_a_drain_and_its_item_is_given():
    broker = Broker([1])
    async with gx.consume(broker, double) as feed:
        await anext(feed)
        feed.drain()
        await turns()
        assert (broker.is_waiting, broker.is_closed) == (True, False)
        broker.queue.put_nowait(2)
        broker.queue.put_nowait(3)
        await turns()
        assert [pair async for pair in feed] == [(2, 4)]
    assert (broker.pulled, broker.is_closed) == ([1, 2], True)


async def test_a_feed_that_is_drained_before_it_begins_pulls_nothing():
    broker = Broker([1])
    feed = gx.consume(broker, double)
    feed.drain()
    assert (await read(feed), broker.pulled) == (([], None), [])


async def test_another_thread_drains_an_idle_feed():
    broker = Broker([])
    feed = gx.consume(broker, double)
    threading.Thread(target=lambda: (eventually_sync(lambda: broker.is_waiting), feed.drain())).start()
    assert await read(feed) == ([], None)


@pytest.mark.skipif(not hasattr(signal, "pthread_kill"), reason="needs POSIX signals")
@pytest.mark.parametrize("is_blocking", [False, True])
def test_a_signal_handler_drains_an_idle_feed(is_blocking):
    broker, main = Broker([1]), threading.get_ident()
    feed = gx.consume(broker, double)

    def send():
        eventually_sync(lambda: broker.pulled and broker.is_waiting)
        signal.pthread_kill(main, signal.SIGUSR1)

    before = signal.signal(signal.SIGUSR1, lambda *_: feed.drain())
    try:
        threading.Thread(target=send).start()
        assert ([item for item, _ in feed] if is_blocking else asyncio.run(read(feed))[0]) == [1]
    finally:
        signal.signal(signal.SIGUSR1, before)


@pytest.mark.parametrize("has_with", [False, True])
async def test_leaving_the_loop_cancels_the_work(has_with):
    broker, cancelled = Broker(range(3)), []

    async def work(item):
        try:
            await asyncio.sleep(item * 100)
        except asyncio.CancelledError:
            cancelled.append(item)
            raise

    feed = gx.consume(broker, work)
    if has_with:
        async with feed:
            await anext(feed)
    else:
        async for _ in feed:
            break
        await eventually(lambda: broker.is_closed and len(cancelled) == 2)
    assert (cancelled, broker.is_closed) == ([1, 2], True)


async def test_a_wait_that_times_out_loses_nothing():
    broker = Broker([])
    async with gx.consume(broker, double) as feed:
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(anext(feed), 0.001)
        broker.queue.put_nowait(1)
        assert await anext(feed) == (1, 2)


async def test_an_error_of_the_source_comes_after_what_was_pulled():
    error = ConnectionError("the broker has gone")
    assert await read(gx.consume(Broker([1, 2, error]), double, ordered=True)) == ([1, 2], error)


@pytest.mark.parametrize(
    ("key", "raised"), [(lambda item: 1 / item, ZeroDivisionError), (lambda i: i or [], TypeError)]
)
async def test_a_bad_key_drains_the_feed_and_leaves_the_source_open_until_then(key, raised):
    broker = Broker([1, 0, 2])
    feed = gx.consume(broker, double, key=key)
    assert await anext(feed) == (1, 2)
    await turns()
    assert not broker.is_closed
    given, error = await read(feed)
    assert (given, type(error), broker.pulled) == ([], raised, [1, 0])


@pytest.mark.parametrize("kind", [gx.AuthenticationFailed, gx.QuotaExceeded, gx.BudgetExceeded, gx.StoreError])
async def test_an_err_that_every_item_would_get_is_raised_and_never_given(kind):
    error = kind("no")
    model = scripted("Fine.", error)
    feed = gx.consume(["a", "b", "c"], lambda text: gx.generate(model, text), concurrency=1)
    assert await read(feed) == (["a"], error)


def failing(items, make_error, patience=600):
    """The work of a feed on a patient model, which fails each request for one of `items`."""

    @gx.custom_model("m")
    async def model(request, reply):
        if int(request.messages[0].text) in items:
            raise make_error()
        reply.text("Fine.")
        reply.finish()

    patient = gx.patient(gx.retry(model, 0), patience)
    return lambda item: gx.generate(patient, str(item))


@pytest.mark.parametrize(
    ("concurrency", "make_error"),
    [(8, gx.ServerError), (1, gx.ConnectionFailed), (1, lambda: gx.ServerError("busy", status=503))],
)
async def test_a_feed_that_starts_during_an_outage_gives_no_item(concurrency, make_error):
    given, error = await read(gx.consume(range(99), failing(range(99), make_error), concurrency=concurrency))
    assert (given, error.is_outage) == ([], True)


@pytest.mark.parametrize("concurrency", [1, 4])
async def test_an_outage_that_outlasts_the_patience_fails_no_item(concurrency):
    given, error = await read(
        gx.consume(range(99), failing(range(4, 99), gx.ServerError, 0.7), concurrency=concurrency)
    )
    assert (sorted(given), error.is_outage) == ([0, 1, 2, 3], True)


@pytest.mark.parametrize(("concurrency", "bad"), [(1, [0]), (4, [0, 1])])
async def test_bad_first_items_are_no_outage(concurrency, bad):
    given, error = await read(gx.consume(range(9), failing(bad, gx.ServerError), concurrency=concurrency))
    assert (sorted(given), error) == (list(range(9)), None)


async def test_a_feed_that_never_gives_up_gives_the_failures_of_an_outage():
    feed = gx.consume(range(9), failing(range(9), gx.ConnectionFailed), ordered=True, give_up_after=None)
    assert await read(feed) == (list(range(9)), None)


async def test_it_gives_up_after_failures_in_a_row():
    async def fail(_):
        return gx.Err(gx.ServerError("down"))

    given, error = await read(gx.consume(range(500), fail, concurrency=1, give_up_after=5))
    assert (given, type(error)) == ([0, 1, 2, 3, 4], gx.ServerError)
    assert "give_up_after" in error.__notes__[0]
    assert await read(gx.consume(range(50), fail, ordered=True, give_up_after=None)) == (list(range(50)), None)


async def test_a_success_in_flight_keeps_it_from_giving_up():
    async def work(item):
        await turns(0 if item < 3 else 30)
        return gx.Err(gx.ServerError("down")) if item < 3 else "fine"

    given, error = await read(gx.consume(range(8), work, concurrency=4, give_up_after=3))
    assert (sorted(given), error) == (list(range(8)), None)


async def test_it_holds_no_item_that_was_dealt_with():
    class Message:
        pass

    async def messages():
        while True:
            yield Message()

    async def work(_):
        pass

    seen = weakref.WeakSet()
    async with gx.consume(messages(), work, concurrency=4, key=lambda message: message) as feed:
        for _ in range(200):
            seen.add((await anext(feed))[0])
        gc.collect()
        assert len(seen) <= 4


@pytest.mark.parametrize(
    ("source", "advice"),
    [(iter([1]), "could block"), ((each for each in [1]), "could block"), (rx.of(1), "gx.each"), ("text", "a list")],
)
def test_a_source_that_cannot_wait_is_refused(source, advice):
    with pytest.raises(gx.OptionsError, match=advice):
        gx.consume(source, double)


@pytest.mark.parametrize("keywords", [{"concurrency": 0}, {"key": "account"}, {"give_up_after": 0}])
def test_bad_keywords_are_refused(keywords):
    with pytest.raises(gx.OptionsError, match=next(iter(keywords))):
        gx.consume([1], double, **keywords)


async def test_a_function_that_gives_no_awaitable_is_refused():
    given, error = await read(gx.consume([1], str))
    assert (given, type(error)) == ([], gx.OptionsError)


def test_a_bare_queue_is_refused_with_the_way_to_read_it():
    with pytest.raises(gx.OptionsError, match=r"async generator that yields await queue\.get"):
        gx.consume(asyncio.Queue(), asyncio.sleep)
