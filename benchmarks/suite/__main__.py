"""Measure golato_rx beside its peers. A run of the whole matrix rewrites benchmarks/results.md and its chart."""

import argparse
import fnmatch
import os
import resource
import sys
import time

from suite.clients import CLIENTS, OURS
from suite.matrix import run_matrix
from suite.page import write_page
from suite.profiling import profile
from suite.tables import tables
from suite.works import SECTIONS, WORKS

_OPEN_FILES = 10_240


def _matching(pattern: str) -> list[str]:
    if pattern in SECTIONS:
        return [work.name for work in SECTIONS[pattern]]
    if names := fnmatch.filter(WORKS, pattern):
        return names
    raise argparse.ArgumentTypeError(f"no work or section matches {pattern!r}: --help lists them")


def _rounds(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def _arguments() -> argparse.Namespace:
    listing = " ".join(f"[{name}] {', '.join(work.name for work in works)}." for name, works in SECTIONS.items())
    parser = argparse.ArgumentParser("benchmarks/run.py", description=__doc__, epilog=f"Sections and works: {listing}")
    parser.add_argument("-w", "--works", nargs="+", type=_matching, metavar="WORK", help="works, sections or globs")
    parser.add_argument("-c", "--clients", nargs="+", choices=CLIENTS, metavar="CLIENT", help=", ".join(CLIENTS))
    parser.add_argument("-r", "--rounds", type=_rounds, default=3, help="how often to measure each cell (3)")
    parser.add_argument("-p", "--profile", choices=WORKS, metavar="WORK", help=f"cProfile {OURS}, once a round")
    return parser.parse_args()


def main() -> int:
    arguments = _arguments()
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < _OPEN_FILES:
        resource.setrlimit(resource.RLIMIT_NOFILE, (_OPEN_FILES if hard < 0 else min(_OPEN_FILES, hard), hard))
    if arguments.profile:
        profile(WORKS[arguments.profile], arguments.rounds)
        return 0

    works = [work for name, work in WORKS.items() if any(name in names for names in arguments.works or [WORKS])]
    load, started = os.getloadavg()[0], time.monotonic()
    results = run_matrix(works, arguments.clients or CLIENTS, arguments.rounds)
    print(tables(results) or "None of those clients runs any of those works.")
    print(f"\nTook {time.monotonic() - started:.0f} s.", file=sys.stderr)
    if not (arguments.works or arguments.clients):
        write_page(results, arguments.rounds, load)
    return any(cell.failure for (_, client), cell in results.items() if client == OURS)


if __name__ == "__main__":
    sys.exit(main())
