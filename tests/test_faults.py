"""The checks of `benchmarks/faults`, small and seeded."""

import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks.faults import cuts, fuzz
from benchmarks.faults.cases import cases_in

CASES = list(cases_in())
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs /proc and resource limits")


def run_module(*arguments):
    return subprocess.run([sys.executable, *arguments], cwd=Path(__file__).parents[1], capture_output=True, text=True)


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case.wire}/{case.name}")
async def test_a_cut_response_is_the_whole_answer_or_a_typed_error(case):
    assert await cuts.check(case, random_cuts=3) >= 6


async def test_damaged_input_gives_only_typed_errors():
    assert {case.wire for case in CASES} == set(fuzz.WIRES)
    await fuzz.fuzz(range(300), CASES)


@on_linux
@pytest.mark.timeout(600)
def test_failed_and_cancelled_runs_leave_nothing_behind():
    done = run_module("-X", "dev", "-m", "benchmarks.faults.soak", "50", "300")
    assert (done.returncode, done.stderr) == (0, "")


@on_linux
def test_a_response_past_a_limit_is_refused_within_a_memory_cap():
    done = run_module("-m", "benchmarks.faults.limits")
    assert (done.returncode, done.stderr) == (0, "")
