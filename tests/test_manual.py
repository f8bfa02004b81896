"""The manual and the examples run as they are written."""

import functools
import os
import re
import subprocess
import sys

import pytest

import golato_rx as gx
from docs import build_reference
from tests.manual import BLOCKS, PAGES, ROOT, can_run

KEYS = ["OPENAI", "ANTHROPIC", "GOOGLE", "OPENROUTER", "GROQ", "MISTRAL", "DEEPSEEK", "XAI"]
ENVIRONMENT = {name: value for name, value in os.environ.items() if name != "GOLATO_MODEL"}
ENVIRONMENT |= {f"{name}_API_KEY": "not-a-real-key" for name in KEYS} | {"PYTHONUTF8": "1"}


def run(script, *arguments, cwd, **environment):
    command = [sys.executable, script, *arguments]
    done = subprocess.run(command, cwd=cwd, env=ENVIRONMENT | environment, capture_output=True, encoding="utf-8")
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("name", BLOCKS)
def test_a_block_runs_and_prints_what_its_comments_say(name, tmp_path):
    if not can_run(BLOCKS[name]):
        pytest.skip("needs Ray")
    (tmp_path / "block.py").write_text(BLOCKS[name], encoding="utf-8")
    printed = run("block.py", cwd=tmp_path)
    assert [line for line in re.findall(r"# -> (.*)", BLOCKS[name]) if line not in printed] == []


def without_code_blocks(page):
    return re.sub(r"```.*?```", "", page.read_text(encoding="utf-8"), flags=re.S)


@functools.cache
def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", without_code_blocks(page), re.M)
    return {anchor for _, anchor in build_reference.anchors(headings)}


@pytest.mark.parametrize(
    "page",
    [*PAGES, ROOT / "CHANGELOG.md", *sorted(ROOT.glob("benchmarks/*.md"))],
    ids=lambda page: page.relative_to(ROOT).as_posix(),
)
def test_links_lead_somewhere(page):
    prose = re.sub(r"`[^`\n]*`", "", without_code_blocks(page))
    broken = []
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / file if file else page
        if not target.exists() or (anchor and anchor not in anchors_of(target)):
            broken.append((file, anchor))
    assert broken == []


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    assert [page.name for page in ROOT.glob("docs/*.md") if f"(docs/{page.name})" not in readme] == []


def test_every_public_name_is_in_a_guide():
    not_guides = {"README.md", "architecture.md", "details.md", "performance.md", "reference.md"}
    guides = [page.read_text(encoding="utf-8") for page in PAGES if page.name not in not_guides]
    # Only code counts, since many names are also plain words.
    code = [span for guide in guides for span in re.findall(r"```.*?```|`[^`]+`", guide, re.S)]
    shown = set(re.findall(r"\w+", " ".join(code)))
    public = {name for names in build_reference.sections().values() for _, name in names}
    assert set(gx.__all__) - set(build_reference.MODULES) <= public
    assert sorted(public - shown) == []


def test_the_reference_is_built_from_todays_docstrings():
    assert build_reference.PAGE.read_text(encoding="utf-8") == build_reference.text(), "run docs/build_reference.py"


@pytest.mark.parametrize(
    ("example", "lines"),
    [
        ("quickstart", ["scripted", "carved by a glacier", "<- weather: 3 °C, rain", "Packing(city='Oslo'"]),
        ("flows/cancel_on_type", ["Suggestions for 'fjords'"]),
        ("flows/cascade", ["[discarded small", "1905", "'large': Usage"]),
        ("flows/hedge", ["[discarded primary", "A prompt answer."]),
        ("flows/judge", ["two of the three"]),
        ("flows/critique", ["very wet", "Drop both"]),
        ("flows/feed", ["level='alert'"]),
    ],
)
def test_an_example_runs(example, lines, tmp_path):
    printed = run(ROOT / "examples" / f"{example}.py", cwd=tmp_path)
    assert [line for line in lines if line not in printed] == []
