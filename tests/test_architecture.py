"""The guide for contributors keeps in step with the package."""

import re
import tomllib
from pathlib import Path

ROOT = Path(__file__).parent.parent
GUIDE = (ROOT / "docs" / "architecture.md").read_text(encoding="utf-8")


def test_its_table_has_every_layer_in_the_order_that_is_enforced():
    contracts = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["tool"]["importlinter"]
    layers = [each.strip("()") for each in reversed(contracts["contracts"][0]["layers"])]
    assert re.findall(r"^\| `(\w+)` \|", GUIDE.partition("## Layers")[2].partition("\n## ")[0], re.MULTILINE) == layers
    assert {each.parent.name for each in ROOT.glob("golato_rx/*/__init__.py")} <= set(layers)


def test_every_file_that_it_names_exists():
    files = [each.as_posix() for folder in ("golato_rx", "tests") for each in (ROOT / folder).rglob("*.py")]
    names = set(re.findall(r"`([\w/]+\.py)`", GUIDE))
    assert len(names) > 50
    assert [name for name in names if not any(each.endswith(f"/{name}") for each in files)] == []
