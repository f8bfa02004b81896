import asyncio
import threading

from reactivex.testing import TestScheduler as VirtualTime

import golato_rx as gx


def test_timers_follow_virtual_time_and_can_be_cancelled():
    scheduler, seen = VirtualTime(), []
    dispatcher = gx.Dispatcher(scheduler)
    dispatcher.after(5, lambda: seen.append(dispatcher.now()))
    dispatcher.after(3, lambda: seen.append("cancelled")).dispose()
    dispatcher.call(seen.append, "at once")
    scheduler.advance_by(10)
    assert seen == ["at once", 5]


async def test_calls_from_another_thread_run_on_the_loop_and_are_not_overtaken():
    dispatcher, seen = gx.Dispatcher(), []

    def note(label):
        seen.append((label, threading.get_ident()))

    thread = threading.Thread(target=dispatcher.call, args=(note, "other"))
    thread.start()
    thread.join()
    dispatcher.call(note, "own")
    await asyncio.sleep(0)
    assert seen == [("other", threading.get_ident()), ("own", threading.get_ident())]


def test_the_end_of_the_loop_is_reported():
    errors = []

    async def wait():
        dispatcher = gx.Dispatcher()
        dispatcher.watch_loop(errors.append)
        return dispatcher

    assert asyncio.run(wait()).is_closed
    assert [type(each) for each in errors] == [gx.Aborted]
