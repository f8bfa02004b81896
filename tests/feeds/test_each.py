import asyncio
import contextvars
import gc
import itertools
import threading
import weakref

import pytest
import reactivex as rx
from reactivex import operators as ops
from reactivex.testing import TestScheduler

import golato_rx as gx
from tests.loopback import eventually


def timed(time, begun):
    def work(seconds):
        begun.append((time.now, seconds))
        return rx.timer(float(seconds)).map(lambda _: seconds)

    return work


def test_f_is_called_only_when_there_is_room(time):
    begun = []
    assert time.run(rx.of(5, 1, 2, 3).pipe(gx.each(timed(time, begun), concurrency=2))) == [
        (1, 1),
        (3, 2),
        (5, 5),
        (6, 3),
    ]
    assert (begun, time.ending) == ([(0, 5), (0, 1), (1, 2), (3, 3)], "completed")


def test_in_order_an_item_keeps_its_room_until_it_is_emitted(time):
    begun = []
    results = rx.of(5, 1, 2, 3).pipe(gx.each(timed(time, begun), concurrency=2, ordered=True))
    assert time.run(results) == [(5, 5), (5, 1), (7, 2), (8, 3)]
    assert begun == [(0, 5), (0, 1), (5, 2), (5, 3)]


def test_in_order_the_first_item_streams_while_the_others_are_held(time):
    def ticks(name):
        return rx.interval(1.0).take(2).map(lambda tick: f"{name}{tick}")

    assert time.run(rx.of("a", "b").pipe(gx.each(ticks, ordered=True))) == [(1, "a0"), (2, "a1"), (2, "b0"), (2, "b1")]


@pytest.mark.parametrize(
    ("overflow", "buffer", "kept"),
    [
        ("drop-oldest", 2, [1, 5, 6]),
        ("drop-newest", 2, [1, 2, 3]),
        ("drop-oldest", 0, [1]),
        ("error", 5, [*range(1, 7)]),
    ],
)
def test_overflow(time, overflow, buffer, kept):
    results = rx.of(*range(1, 7)).pipe(gx.each(timed(time, []), concurrency=1, buffer=buffer, overflow=overflow))
    assert [value for _, value in time.run(results)] == kept


def test_a_full_buffer_fails_the_stream_and_stops_an_endless_feed_and_the_work():
    errors, ended = [], []
    work = gx.each(lambda item: rx.never().finally_action(lambda: ended.append(item)), concurrency=2, buffer=3)
    rx.from_iterable(numbers := itertools.count()).pipe(work).subscribe(on_error=errors.append)
    assert ([type(error) for error in errors], ended, next(numbers)) == ([gx.BufferFull], [0, 1], 6)


async def failing(item):
    raise KeyError(item)


@pytest.mark.parametrize("f", [lambda item: {}[item], lambda item: rx.throw(KeyError(item)), failing])
async def test_an_error_of_f_ends_the_stream(f):
    with pytest.raises(KeyError):
        await rx.of(1).concat(rx.never()).pipe(gx.each(f))


@pytest.mark.parametrize("ordered", [False, True])
def test_a_long_backlog_of_instant_work_does_not_recurse(ordered):
    feed, first, seen = rx.Subject(), rx.Subject(), []
    instant = rx.create(lambda observer, _: (observer.on_next(1), observer.on_completed())[1])
    feed.pipe(gx.each(lambda item: instant if item else first, concurrency=1, ordered=ordered)).subscribe(seen.append)
    for item in range(5000):
        feed.on_next(item)
    first.on_completed()
    assert len(seen) == 4999


@pytest.mark.filterwarnings("error")
async def test_disposing_cancels_the_work_and_begins_no_more():
    log = []

    async def work(item):
        try:
            await asyncio.sleep(60 if item else 0.01)
        finally:
            log.append(item)

    await rx.range(10).pipe(gx.each(work, concurrency=3), ops.take(1))
    await eventually(lambda: len(log) == 3)
    rx.of(7).pipe(gx.each(work)).subscribe().dispose()
    await asyncio.sleep(0.01)
    gc.collect()
    assert sorted(log) == [0, 1, 2]


async def test_a_feed_from_another_thread_is_worked_on_by_the_subscribers_loop():
    feed, loops = rx.Subject(), []

    async def work(item):
        return item, asyncio.get_running_loop()

    feed.pipe(gx.each(work, concurrency=4, ordered=True)).subscribe(loops.append)
    threading.Thread(target=lambda: [feed.on_next(item) for item in range(500)]).start()
    await eventually(lambda: len(loops) == 500)
    assert loops == [(item, asyncio.get_running_loop()) for item in range(500)]


@pytest.mark.parametrize("ordered", [False, True])
async def test_an_endless_feed_holds_only_the_room_and_the_buffer(ordered):
    class Item:
        pass

    async def work(item):
        return item

    feed, alive, done = rx.Subject(), weakref.WeakSet(), itertools.count()
    operator = gx.each(work, concurrency=4, buffer=10, overflow="drop-oldest", ordered=ordered)
    with feed.pipe(operator).subscribe(lambda _: next(done)):
        for _ in range(300):
            for _ in range(20):
                alive.add(item := Item())
                feed.on_next(item)
            await asyncio.sleep(0)
        gc.collect()
        assert len(alive) <= 20 < next(done)


async def test_each_item_starts_from_the_subscribers_context():
    owner = contextvars.ContextVar("owner")
    owner.set("subscriber")

    async def work(item):
        return owner.set(item).old_value

    assert await rx.range(3).pipe(gx.each(work, concurrency=1), ops.to_list()) == ["subscriber"] * 3


@pytest.mark.parametrize("wrong", [{"concurrency": 0}, {"buffer": -1}, {"overflow": "drop"}])
def test_wrong_parameters_are_refused_at_the_call(wrong):
    with pytest.raises(gx.OptionsError, match=next(iter(wrong))):
        gx.each(rx.of, **wrong)


def test_a_plain_value_from_f_is_refused():
    with pytest.raises(gx.OptionsError, match="an observable or an awaitable"):
        rx.of(1).pipe(gx.each(str)).run()


@pytest.mark.parametrize("kind", [StopIteration, StopAsyncIteration])
async def test_a_stop_iteration_in_f_is_not_the_end_of_the_feed(kind):
    def f(item):
        raise kind

    feed = rx.of(1).pipe(gx.each(f))
    with pytest.raises(RuntimeError, match=kind.__name__):
        list(gx.iterate(feed))
    with pytest.raises(RuntimeError, match=kind.__name__):
        [each async for each in gx.iterate(feed)]


def test_a_stop_iteration_in_a_stage_is_not_the_end_of_the_run():
    stage = ops.map(lambda _: next(iter(())))
    with pytest.raises(RuntimeError, match="StopIteration"):
        list(gx.stream(gx.testing.scripted("Hello"), "Hi", stages=[stage]))


def test_the_groups_of_group_by_are_refused(time):
    groups = rx.from_iterable(range(9)).pipe(ops.group_by(lambda number: number % 3))
    assert time.run(groups.pipe(gx.each(lambda group: group, concurrency=1))) == []
    assert isinstance(time.ending, gx.OptionsError)
    assert "gx.consume(source, f, key=" in str(time.ending)


@pytest.mark.parametrize("has_loop", [False, True])
def test_a_coroutine_on_virtual_time_says_that_it_cannot_run(has_loop):
    def record():
        model = gx.testing.scripted("Hello.")
        return TestScheduler().start(lambda: rx.of("Hi").pipe(gx.each(lambda text: gx.generate(model, text)))).messages

    async def record_on_a_loop():
        return record()

    [message] = asyncio.run(record_on_a_loop()) if has_loop else record()
    assert isinstance(message.value.exception, gx.OptionsError)
    assert "virtual time" in str(message.value.exception)


def test_a_tool_on_virtual_time_says_that_it_cannot_run(time):
    def weather() -> str:
        return "snow"

    time.run(gx.observe(gx.testing.scripted(gx.testing.call("weather"), "Snow."), "Hi", tools=[weather]))
    assert isinstance(time.ending, gx.OptionsError)
    assert "virtual time" in str(time.ending)
