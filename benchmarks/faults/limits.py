"""Responses past each limit, plain and compressed, read under a cap on memory. For Linux.

Usage: python -m benchmarks.faults.limits
"""

import resource
import time
import zlib

import golato_rx as gx
from tests.loopback import Loopback, Response, delta, sse

MEMORY_CAP = 512 << 20
MIB = 1 << 20

# What comes first, a mebibyte that then repeats, the status, and what the error must say.
FLOODS = {
    "one event": (b"data: ", b"x" * MIB, 200, "64 MiB"),
    "one event of many lines": (b"", (b"data: " + b"x" * 1017 + b"\n") * 1024, 200, "64 MiB"),
    "no event stream": (b"", b"x" * (MIB - 1) + b"\n", 200, "64 MiB"),
    "the response": (b"", b": " + b"x" * (MIB - 4) + b"\n\n", 200, "256 MiB"),
    "blank lines": (b"", b"\n" * MIB, 200, "4,000,000 lines"),
    "an error body": (b"", b"x" * MIB, 500, "HTTP 500"),
    "nesting": (b"data: " + b"[" * MIB + b"\n\n", b" " * MIB, 200, "recursion limit"),
}


def compressed(head: bytes, filler: bytes) -> bytes:
    """A gibibyte in about a megabyte: one deflated block, repeated."""
    deflate = zlib.compressobj(wbits=zlib.MAX_WBITS | 16)
    first = deflate.compress(head) + deflate.flush(zlib.Z_FULL_FLUSH)
    return first + (deflate.compress(filler) + deflate.flush(zlib.Z_FULL_FLUSH)) * 1024


def main() -> None:
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_CAP, MEMORY_CAP))
    for name, (head, filler, status, complaint) in FLOODS.items():
        head = sse(delta("kept")) + head
        plain = Response(head, *[filler] * 1024, status=status)
        bomb = Response(compressed(head, filler), status=status, headers={"content-encoding": "gzip"})
        for form, response in (("plain", plain), ("gzip", bomb)):
            with Loopback(response) as server:
                began = time.perf_counter()
                result = gx.generate_sync(gx.chat("m", base_url=server.url), "Hi", max_retries=0)
            assert isinstance(result, gx.Err) and complaint in str(result.error), result
            assert status != 200 or (result.final and result.final.text == "kept")
            print(f"{name}, {form}: {type(result.error).__name__} after {time.perf_counter() - began:.2f} s")


if __name__ == "__main__":
    main()
