"""The results as Markdown, with each miss marked."""

from collections.abc import Sequence

from suite.clients import CLIENTS, FLOOR, OURS
from suite.matrix import Results
from suite.works import SECTIONS, Work

_CPU = "Client CPU in microseconds."
_CAPTIONS = {
    "headline": _CPU,
    "native": f"{_CPU} A target of 0.5x allows us twice that peer's cost.",
    "capacity": "Live streams on one core, with 99% of deltas delivered within 50 ms. A multiple is ours ÷ theirs.",
    "features": _CPU,
    "wires": f"{_CPU} One response of 12,000 deltas.",
    "interfaces": _CPU,
    "inputs": _CPU,
    "startup": "CPU in a new interpreter.",
    "memory": "Resident memory.",
}


def tables(results: Results) -> str:
    parts = []
    for section, works in SECTIONS.items():
        if measured := [work for work in works if any((work.name, client) in results for client in work.clients)]:
            rows = [_row(work, results) for work in measured]
            parts += [f"## {section.capitalize()}", _CAPTIONS[section], _table(rows)]
    return "\n\n".join(parts)


def number(value: float) -> str:
    """About three significant digits."""
    return f"{value:,.{0 if value >= 100 else 1 if value >= 10 else 2}f}"


def median(results: Results, work: str, client: str) -> float | None:
    return results[work, client].median() if (work, client) in results else None


def _table(rows: Sequence[dict[str, str]]) -> str:
    columns = dict.fromkeys(["name", "work", "unit", *(client.label for client in CLIENTS.values())])
    columns |= dict.fromkeys(column for row in rows for column in row)
    header = [column for column in columns if any(column in row for row in rows)]
    lines = [header, ["---"] * 3 + ["--:"] * (len(header) - 3), *([row.get(c, "") for c in header] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _row(work: Work, results: Results) -> dict[str, str]:
    row = {"name": f"`{work.name}`", "work": work.title, "unit": work.unit}
    row |= {CLIENTS[client].label: text for client in work.clients if (text := _cell(work, client, results))}
    ours = median(results, work.name, OURS)
    if ours and work.against and (base := median(results, work.against[0], OURS)):
        row["ours ÷ the row above"] = _at_most(ours / base, work.against[1])
    return row


def _cell(work: Work, client: str, results: Results) -> str | None:
    if (cell := results.get((work.name, client))) is None:
        return None
    if (value := cell.median()) is None:
        return f"**failed: {cell.failure}**"
    if client in (OURS, FLOOR) or not (ours := median(results, work.name, OURS)):
        return number(value)
    multiple = ours / value if work.meter == "capacity" else value / ours
    target = f", target {work.targets[client]:.2g}x" if client in work.targets else ""
    return _marked(f"{number(value)} ({number(multiple)}x{target})", multiple < work.targets.get(client, 1))


def _at_most(value: float, ceiling: float) -> str:
    return _marked(f"{number(value)} (at most {ceiling:g})", value > ceiling)


def _marked(text: str, is_miss: bool) -> str:
    return f"**{text} MISS**" if is_miss else text
