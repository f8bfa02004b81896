"""Write reference.md from the public names' signatures and docstrings: `python docs/build_reference.py`."""

import ast
import copy
import re
from collections.abc import Iterator
from pathlib import Path

PACKAGE = Path(__file__).parents[1] / "golato_rx"
PAGE = Path(__file__).with_name("reference.md")
MODULES = ("testing", "wire")
NOT_BUILT_BY_USERS = ("Run", "Reply", "Extraction", "Iteration", "Scripted", "Server")
SECTIONS = {
    "runs": "Entry points",
    "loop": "The loop and its stages",
    "feeds": "Feeds",
    "readers": "Readers",
    "state": "Building and folding events",
    "reactive": "Consuming",
    "flows": "Flows",
    "services": "Models",
    "models": "Writing a model",
    "wires": "Writing a wire",
    "transport": "HTTP and framing",
    "conversation": "Conversations",
    "extraction": "Extraction",
    "tools": "Tools",
    "structured": "Structured output",
    "values": "Values, events and errors",
    "testing": "gx.testing",
    "integrations": "golato_rx.integrations",
}


def module(path: Path) -> ast.Module:
    """From source, not by importing, so that the page is the same whichever extras are installed."""
    return ast.parse(path.read_text(encoding="utf-8"))


def exported(path: Path) -> Iterator[tuple[Path, str]]:
    """The file that defines each public name of a module, and the name."""
    tree = module(path)
    homes = {
        alias.name: PACKAGE.parent / f"{node.module.replace('.', '/')}.py"
        for node in ast.walk(tree)
        if isinstance(node, ast.ImportFrom) and node.module
        for alias in node.names
    }
    for node in tree.body:
        if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == "__all__":
            yield from ((homes.get(name, path), name) for name in ast.literal_eval(node.value) if name not in MODULES)


def name_of(node: ast.stmt) -> str:
    if isinstance(node, ast.Assign | ast.AnnAssign):
        return ast.unparse(node.targets[0] if isinstance(node, ast.Assign) else node.target)
    return getattr(node, "name", "_")


def signature(node: ast.stmt) -> str:
    if not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
        return re.sub(r"Annotated\[(\w+), _\w+\]", r"\1", ast.unparse(node))  # Those notes are for pydantic.
    head = copy.copy(node)
    head.body, head.decorator_list = [ast.Pass()], []
    is_property = "property" in map(ast.unparse, node.decorator_list)
    return ast.unparse(head).splitlines()[0].removesuffix(":") + ("  # property" if is_property else "")


def entry(path: Path, name: str) -> str:
    nodes = [node for node in module(path).body if name_of(node) == name]
    last = nodes[-1]
    lines = [signature(node) for node in nodes[:-1] or nodes]  # Overloads, where there are any.
    notes = [ast.get_docstring(last)] if isinstance(last, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef) else []
    for member in last.body if isinstance(last, ast.ClassDef) else ():
        is_public = not name_of(member).startswith("_") or (
            name_of(member) == "__init__" and name not in NOT_BUILT_BY_USERS
        )
        if is_public and "_internal(" not in (line := signature(member)):
            lines.append(f"    {line}")
            if isinstance(member, ast.FunctionDef | ast.AsyncFunctionDef) and (note := ast.get_docstring(member)):
                notes.append(f"`{member.name}`: {note}")
    return "\n\n".join([f"### {name}", "```text\n" + "\n".join(lines) + "\n```", *filter(None, notes)])


def text() -> str:
    integrations = sorted([*PACKAGE.glob("integrations/*.py"), *PACKAGE.glob("integrations/*/__init__.py")])
    names = [
        each
        for path in [PACKAGE / "__init__.py", PACKAGE / "testing/__init__.py", *integrations]
        for each in exported(path)
    ]
    blocks = ["# API reference", "Built from docstrings by `python docs/build_reference.py`."]
    for folder, title in SECTIONS.items():
        blocks.append(f"## {title}")
        blocks += [entry(path, name) for path, name in sorted(names) if path.is_relative_to(PACKAGE / folder)]
    blocks.append("## gx.wire")
    blocks += [entry(path, name) for path, name in sorted(exported(PACKAGE / "wire.py"))]
    return "\n\n".join(blocks) + "\n"


if __name__ == "__main__":
    PAGE.write_text(text(), encoding="utf-8")
