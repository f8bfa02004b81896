import subprocess
import sys

from tests.manual import ROOT
from tests.test_manual import run


def test_the_budgeted_cascade_moves_to_the_small_model(tmp_path):
    printed = run(ROOT / "examples" / "flows" / "budgeted_cascade.py", cwd=tmp_path)
    assert (printed.count(": large"), printed.count(": small")) == (3, 2)


def test_the_recorded_test_passes_with_no_model():
    folder = ROOT / "examples" / "recorded_test"
    assert (folder / "capital.json").exists()
    subprocess.run(
        [sys.executable, "-c", "import test_capital as t; t.test_the_capital_of_france()"], cwd=folder, check=True
    )


def test_the_research_team_shows_each_member_and_one_total(tmp_path):
    printed = run(ROOT / "examples" / "flows" / "research_team.py", cwd=tmp_path)
    assert [
        each for each in ("[planner]", "[worker 3] Notes on", "full of life", "100 tokens in") if each not in printed
    ] == []


def test_the_support_desk_hands_over_waits_and_refuses(tmp_path):
    waits, answer, refusal = run(ROOT / "examples" / "flows" / "support_desk.py", cwd=tmp_path).splitlines()
    assert (waits, answer) == ("billing waits for the bank: {'order': 7}", "Order 7 is refunded.")
    assert "the prompt was refused" in refusal
