"""Users' code type-checks with no cast: the typing cases, the examples and every block of the manual."""

import re
import shutil
import subprocess
import sys

import pytest

from tests.manual import BLOCKS, ROOT, can_run

CHECKERS = {"mypy": ["mypy", "--strict", "."], "pyright": ["pyright", "--pythonpath", sys.executable, "."]}


@pytest.fixture(scope="module")
def user_code(tmp_path_factory):
    folder = tmp_path_factory.mktemp("user_code")
    for path in [ROOT / "tests" / "typing_cases.py", *ROOT.glob("examples/**/*.py")]:
        shutil.copy(path, folder)
    for name, code in BLOCKS.items():
        if can_run(code):
            (folder / f"{name}.py").write_text(code, encoding="utf-8")
    return folder


@pytest.mark.timeout(600)
@pytest.mark.parametrize("checker", CHECKERS)
def test_it_type_checks(user_code, checker):
    done = subprocess.run([sys.executable, "-m", *CHECKERS[checker]], cwd=user_code, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_it_has_no_cast_and_silences_no_checker(user_code):
    code = "".join(path.read_text(encoding="utf-8") for path in user_code.glob("*.py"))
    assert not re.search(r"\bcast\(|(type|pyright): ignore", code)
