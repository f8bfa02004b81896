"""Features are leaves: what one imports from outside its own files, a user could import too."""

import ast
from pathlib import Path

import pytest

import golato_rx as gx

PACKAGE = Path(gx.__file__).parent
PUBLIC = {*gx.__all__, *gx.wire.__all__, "PART_EVENTS"}  # That is `gx.PartEvent` as a set, which is faster.
FEATURES = {
    "conversations": ["conversation", "flows/budget.py", "flows/request_queue.py"],  # A store has a kind of `Budget`.
    "tables and documents": ["extraction/tables", "extraction/documents"],
    "batches": ["flows/batches"],
    "money and load": [
        *["flows/budget.py", "flows/metered.py", "flows/metering", "flows/pool.py", "flows/cache.py", "flows/caching"],
        *["flows/rate_limit.py", "flows/pace.py", "flows/request_queue.py", "testing/recorded.py"],
    ],
    "delegate": ["runs/delegate.py"],
    "handoffs": ["flows/handoffs.py"],
    "guardrail": ["flows/guardrail.py"],
    "vote and cascade": ["flows/vote.py", "flows/cascade.py", "flows/choosing"],
    "map_text": ["flows/map_text.py"],
    "bedrock": ["wires/bedrock"],
}
# They check arguments, and read, write or search data. None knows anything of a run.
HELPERS = [
    *["formats.document", "formats.office", "formats.text"],
    *["values.checks", "values.extras", "values.jsontext", "values.plain", "values.short_repr", "values.price"],
    *["values.tally", "values.lru", "values.verdicts", "values.forks", "structured.source"],
    *["values.call_ids", "values.give_up", "values.response_error"],
    *["sqlite.file", "sqlite.file_lock", "sqlite.format", "sqlite.temporary"],
    *["flows.members", "flows.versions"],
    "runs.tracing",  # It finds the current span, which a user would ask OpenTelemetry for.
]


def module_of(path):
    return ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__")


def names_used(path):
    """The module and name of each import, and of each attribute of an imported module."""
    nodes = list(ast.walk(ast.parse(path.read_text(encoding="utf-8"))))
    for node in nodes:
        if isinstance(node, ast.ImportFrom) and node.module.startswith("golato_rx"):
            for alias in node.names:
                if not (PACKAGE.parent / node.module.replace(".", "/") / f"{alias.name}.py").exists():
                    yield node.module, alias.name
                    continue
                for each in nodes:
                    if isinstance(each, ast.Attribute) and ast.unparse(each.value) == (alias.asname or alias.name):
                        yield f"{node.module}.{alias.name}", each.attr


@pytest.mark.parametrize("feature", FEATURES)
def test_a_feature_imports_only_public_names(feature):
    roots = [PACKAGE / each for each in FEATURES[feature]]
    files = [path for root in roots for path in (root.rglob("*.py") if root.is_dir() else [root])]
    allowed = {*map(module_of, files), *[f"golato_rx.{name}" for name in HELPERS]}
    private = [
        f"{module_of(path)}: {module}.{name}"
        for path in files
        for module, name in names_used(path)
        if module not in allowed and name not in PUBLIC
    ]
    assert files
    assert private == []


def test_every_public_name_can_be_imported():
    assert [name for name in gx.__all__ if not hasattr(gx, name)] == []
    assert not hasattr(gx, "no_such_name")
