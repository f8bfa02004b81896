"""Write reference.md from the public names' signatures and docstrings: `python docs/build_reference.py`."""

import ast
import copy
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

PACKAGE = Path(__file__).parents[1] / "golato_rx"
PAGE = Path(__file__).with_name("reference.md")
MODULES = ("testing", "wire")
NOT_BUILT_BY_USERS = ("Run", "Reply", "Extraction", "Iteration", "Scripted", "Server")
BASES_WITHOUT_ENTRY = ("Outcome",)
FIRST_NAMES = {
    "model": "Build a model from a name such as `openai:gpt-5-nano`",
    "generate": "Ask, and await the result",
    "generate_sync": "Ask, and block until the result",
    "stream": "Ask, and loop over the events",
    "observe": "Ask, as an observable",
    "iterate": "Loop over any observable",
    "Result": "Tell an `Ok` from an `Err`",
    "Options": "Set the temperature, thinking or an output limit",
    "user": "Put files in a prompt",
    "tool": "Give a tool a timeout, or require approval",
    "Instruct": "Ask for a typed answer",
    "consume": "Put a model behind a queue",
    "each": "Put a model behind an observable",
    "Conversation": "Keep a chat in a database",
    "fallback": "Try another model when one fails",
    "Budget": "Set a limit in dollars or tokens",
    "metered": "Hold a model to a budget",
    "extract": "Ask one question about many rows",
    "enrich_file": "Add the answers to a table, as columns",
    "scripted": "Test without a provider",
}
# A section lists names, and files or folders of the package. A name goes to the section that lists it most exactly.
FOR_USERS = {
    "Calling a model": "runs/ values/results.py values/request.py",
    "Building a model": "services/ Model",
    "Messages and files": "values/messages.py values/files.py values/storage.py values/logprobs.py",
    "Tools and calls that wait": "tools/ values/decisions.py values/waiting.py Waiting ToolDefinition Decision",
    "Structured output": "structured/ values/records.py records partials parse confidence Confidence",
    "Pipelines and operators": "feeds/ readers/ iterate Iteration scheduler_for deadline dump_event",
    "Conversations and stores": "conversation/",
    "Flows": "flows/",
    "Teams": "flows/handoffs.py guardrail delegate as_tool nested",
    "Costs and budgets": "values/usage.py values/price.py flows/budget.py flows/metered.py",
    "Jobs, tables and documents": "extraction/ formats/ flows/batches/",
    "Events": "values/events.py",
    "Errors": "values/errors.py BufferFull",
    "gx.testing": "testing/",
    "golato_rx.integrations.ai_sdk": "integrations/ai_sdk/",
    "golato_rx.integrations.mcp": "integrations/mcp/",
    "golato_rx.integrations.otel": "integrations/otel/",
    "golato_rx.integrations.ray": "integrations/ray/",
}
FOR_EXTENDERS = {
    "Writing a stage": "loop/ state/ Request tool_info ToolInfo",
    "Writing a flow": "flows/flow.py flows/identity.py resolve_files parse_answer",
    "Writing an operator": "reactive/ readers/stored/dump.py parser",
    "Writing a model": "models/ values/model_info.py Reply Continuity JobHint",
}
# Each section links to these headings of details.md.
CORNER_CASES = {
    "Calling a model": ["Runs", "Thinking levels and refused options"],
    "Building a model": ["Providers"],
    "Messages and files": ["How a history is repaired", "Thinking in tags", "GPT's commentary"],
    "Tools and calls that wait": ["Tools", "Untidy answers"],
    "Structured output": ["Structured output", "How a quote is matched"],
    "Pipelines and operators": ["Where a sentence ends", "What a dump of events holds"],
    "Conversations and stores": ["Conversations and stores"],
    "Flows": ["Flows"],
    "Teams": ["Teams"],
    "Costs and budgets": ["Costs and budgets"],
    "Jobs, tables and documents": ["Jobs", "Tables", "Documents"],
    "Events": ["Events", "`Nested` events"],
    "Errors": ["From a provider's response to an error"],
    "golato_rx.integrations.ai_sdk": ["Web front ends"],
    "golato_rx.integrations.mcp": ["The names and results of MCP tools", "Tool schemas"],
    "golato_rx.integrations.otel": ["Tracing"],
    "golato_rx.integrations.ray": ["Samples, scores and Ray"],
    "Writing a stage": ["Stages and models"],
    "Writing a flow": ["What all flows do"],
    "Writing a model": ["A model that writes its events without a `Reply`"],
    "gx.wire": ["Providers"],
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


def members(path: Path, node: ast.ClassDef) -> list[ast.stmt]:
    """A class's members, and then those of a base that has no entry of its own."""
    hidden = [each for each in module(path).body if isinstance(each, ast.ClassDef) and each.name in BASES_WITHOUT_ENTRY]
    return node.body + [member for base in hidden if base.name in map(ast.unparse, node.bases) for member in base.body]


def docstring(path: Path, name: str) -> str | None:
    """The docstring of a name. That of a constant or a type alias is the string on the line after it."""
    body = module(path).body
    at = max(at for at, node in enumerate(body) if name_of(node) == name)
    if isinstance(node := body[at], ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
        return ast.get_docstring(node)
    return ast.get_docstring(ast.Module(body[at + 1 :], []))


def entry(path: Path, name: str) -> str:
    nodes = [node for node in module(path).body if name_of(node) == name]
    last = nodes[-1]
    lines = [signature(node) for node in nodes[:-1] or nodes]  # Overloads, where there are any.
    notes = [docstring(path, name)]
    for member in members(path, last) if isinstance(last, ast.ClassDef) else ():
        is_public = not name_of(member).startswith("_") or (
            name_of(member) == "__init__" and name not in NOT_BUILT_BY_USERS
        )
        if is_public and "_internal(" not in (line := signature(member)):
            lines.append(f"    {line}")
            if isinstance(member, ast.FunctionDef | ast.AsyncFunctionDef) and (note := ast.get_docstring(member)):
                notes.append(f"`{member.name}`: {note}")
    return "\n\n".join([f"### {name}", "```text\n" + "\n".join(lines) + "\n```", *filter(None, notes)])


def section_of(path: Path, name: str) -> str:
    places = {place: title for title, listed in (FOR_USERS | FOR_EXTENDERS).items() for place in listed.split()}
    file = path.relative_to(PACKAGE)
    for place in [name, file.as_posix(), *(f"{folder.as_posix()}/" for folder in file.parents)]:
        if place in places:
            return places[place]
    raise LookupError(f"No section of the reference has {name}, of {file}. Add it to one in docs/build_reference.py.")


def sections() -> dict[str, list[tuple[Path, str]]]:
    """The public names under each title, in alphabetical order."""
    found: dict[str, list[tuple[Path, str]]] = {title: [] for title in FOR_USERS | FOR_EXTENDERS}
    for source in [
        PACKAGE / "__init__.py",
        PACKAGE / "testing/__init__.py",
        *PACKAGE.glob("integrations/*/__init__.py"),
    ]:
        for path, name in exported(source):
            found[section_of(path, name)].append((path, name))
    found["gx.wire"] = list(exported(PACKAGE / "wire.py"))
    return {title: sorted(names, key=lambda each: (each[1].lower(), each[1])) for title, names in found.items()}


def anchors(headings: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Each heading with its anchor, as GitHub makes it: one that repeats an earlier anchor gets a number."""
    seen: Counter[str] = Counter()
    for heading in headings:
        anchor = re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")
        yield heading, f"{anchor}-{seen[anchor]}" if seen[anchor] else anchor
        seen[anchor] += 1


def corner_cases(title: str) -> list[str]:
    """The paragraph that links a section to its corner cases, if it has any."""
    links = [f"[{heading}](details.md#{anchor})" for heading, anchor in anchors(CORNER_CASES.get(title, ()))]
    return [f"**Corner cases:** {' · '.join(links)}"] if links else []


def text() -> str:
    found = sections()
    headings = [heading for title, names in found.items() for heading in (title, *(name for _, name in names))]
    anchor = dict(reversed(list(anchors(headings))))  # Reversed, so that the first of two equal names is linked.
    first_names = [f"| [`{name}`](#{anchor[name]}) | {use} |" for name, use in FIRST_NAMES.items()]

    def contents(titles: Iterable[str]) -> str:
        return " · ".join(f"[{title}](#{anchor[title]})" for title in titles)

    blocks = [
        "# API reference",
        "This page lists every public name. The reference's second page has the [corner cases](details.md).",
        "Most programs need only these twenty names. Each is an attribute of `gx`, and `scripted` is in `gx.testing`.",
        "\n".join(["| Name | Use it to |", "|---|---|", *first_names]),
        f"**For users:** {contents(FOR_USERS)}",
        f"**For those who extend the library:** {contents([*FOR_EXTENDERS, 'gx.wire'])}",
        "This page is built from the docstrings by `python docs/build_reference.py`.",
    ]
    for title, names in found.items():
        if title == next(iter(FOR_EXTENDERS)):
            blocks += ["# For those who extend the library", "[Extending a run](extending.md) shows these at work."]
        blocks += [f"## {title}", *corner_cases(title), *(entry(path, name) for path, name in names)]
    return "\n\n".join(blocks) + "\n"


if __name__ == "__main__":
    PAGE.write_text(text(), encoding="utf-8")
