"""Where asyncio and threads meet reactivex.

`link` is the base class of our operators, and `bridge` makes a link of a coroutine. `loops` picks the event loop that
does the work, `lifetime` ends that work with its loop, and `cleanup` lets a canceller wait for it. `on_loop`, `threads`
and `dispatcher` move calls between threads. `mailbox`, `readable` and `iterate` turn a stream into a `for` loop, and
`listeners` into callbacks. `enclosing` lets a user's function report its inner runs to the run that called it.
"""
