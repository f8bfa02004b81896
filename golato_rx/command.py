"""The command `golato`, which is `enrich_file` for a shell."""

import argparse
import datetime
import json
import re
import sys
from collections.abc import Sequence
from decimal import Decimal
from pathlib import Path
from types import GenericAlias
from typing import Any, Literal, NoReturn

from typing_extensions import TypedDict

import golato_rx as gx
from golato_rx.extraction.failures import failures_in_words
from golato_rx.values.price import format_dollars

_DONE, _INCOMPLETE, _BAD_INPUT = 0, 1, 2
_TYPES = {"text": str, "int": int, "float": float, "bool": bool, "date": datetime.date}
_TYPES_IN_WORDS = f"{', '.join(_TYPES)}, two or more labels such as good,bad, or a list of any, such as list[text]"
_IN_SHELL_TERMS = {  # The library's errors give advice for Python.
    'encoding="cp1252"': "--encoding cp1252",
    'prefix="ai_"': "--prefix ai_",
    "with sheet=": "with --sheet",
    "or use gx.chat(name, base_url=...) for another server": "or vllm:NAME with --base-url for another server",
    ", which is this error's `partial`": "",
    " give_up_after=None lifts this limit.": "",
}
_ABOUT = """\
Ask a model about each row of SOURCE, and write the table to TARGET with a
column for each field of the answer, and the column 'error'. Answers are kept
in TARGET.checkpoint, so after Ctrl-C or a trial a rerun pays only for the rest."""
_EXAMPLE = """\
example: try 20 rows and see what all would cost, then leave --sample out.

  golato enrich reviews.csv judged.csv --model openai:gpt-5-nano \\
      --prompt 'Judge this review: {{review}}' \\
      --field mood:good,bad --field stars:int --sample 20

The exit status is 0, or 1 if rows failed or the job ended early, or 2 for bad
input."""


class _Parser(argparse.ArgumentParser):
    """Reports bad arguments as any other bad input, in one line."""

    def error(self, message: str) -> NoReturn:
        raise gx.OptionsError(f"{message} (see {self.prog} --help)")


def _parser() -> _Parser:
    form = argparse.RawDescriptionHelpFormatter
    parser = _Parser(prog="golato", description="Language models for tables.", epilog=_EXAMPLE, formatter_class=form)
    add = (
        parser.add_subparsers(dest="command", required=True)
        .add_parser("enrich", help="add answers to a table", description=_ABOUT, epilog=_EXAMPLE, formatter_class=form)
        .add_argument
    )
    add("source", metavar="SOURCE", help="a .csv, .tsv, .jsonl, .parquet or .xlsx file, a document, a folder or a glob")
    add("target", metavar="TARGET", help="the file to write, in any of those formats")
    add("--model", metavar="NAME", help="such as openai:gpt-5-nano or ollama:qwen3 (default: $GOLATO_MODEL)")
    add("--prompt", metavar="TEXT", required=True, help="it names columns in double braces, as in {{review}}")
    add("--field", metavar="NAME:TYPE", action="append", help=f"one field of the answer. TYPE is {_TYPES_IN_WORDS}")
    add("--schema", metavar="FILE", help="a JSON Schema for the answer, in place of --field")
    add("--sample", metavar="N", type=int, help="run only N rows, and say what all would cost")
    add("--budget", metavar="DOLLARS", type=float, help="stop at this cost, which a last answer may pass")
    add("--max-output-tokens", metavar="N", type=int, help="cut longer answers, so that a budget need reserve less")
    add("--price", metavar="DOLLARS", nargs=2, type=float, help="of a million tokens in and out (default: list prices)")
    add("--pack", metavar="N", type=int, help="put N rows in each request, which costs less but can sway answers")
    add("--details", action="store_true", help="add the columns _model, _cost and _confidence")
    add("--logprobs", action="store_true", help="ask for the token probabilities that _confidence needs")
    add("--prefix", metavar="TEXT", default="", help="goes before the name of each new column")
    add("--encoding", metavar="NAME", help="that of a text source, such as cp1252 (default: UTF-8)")
    add("--sheet", metavar="NAME", help="that of a workbook (default: the one with the prompt's columns)")
    add("--concurrency", metavar="N", type=int, help="how many requests go at once (default: 16)")
    add("--base-url", metavar="URL", help="another address for the model's provider")
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command, and give its exit status."""
    try:
        given = _parser().parse_args(arguments)
        return _report(_enrich(given), given)
    except KeyboardInterrupt as error:
        _complain("interrupted. Run the same command again to go on.", error)
        return _INCOMPLETE
    except (gx.GolatoError, OSError, ImportError) as error:
        _complain(str(error), error)
        is_bad_input = isinstance(error, gx.OptionsError | ImportError | FileNotFoundError | PermissionError)
        return _BAD_INPUT if is_bad_input else _INCOMPLETE


def _complain(message: str, error: BaseException) -> None:
    notes: list[str] = getattr(error, "__notes__", [])
    *earlier, last = [message, *notes]
    line = " ".join(" ".join([*(each.rstrip().removesuffix(".") + "." for each in earlier), last]).split())
    for in_python, in_shell in _IN_SHELL_TERMS.items():
        line = line.replace(in_python, in_shell)
    print("golato:", line, file=sys.stderr)


def _enrich(given: argparse.Namespace) -> gx.FileSummary:
    connection: dict[str, Any] = {"base_url": given.base_url, "price": given.price and gx.Price(*given.price)}
    model: gx.Model = gx.model(given.model, **{name: value for name, value in connection.items() if value})
    if given.budget is not None:
        model = gx.metered(model, gx.Budget(dollars=given.budget))
    instruct = gx.Instruct(given.prompt, _output(given.field, given.schema))
    names = ("sample", "pack", "details", "prefix", "encoding", "sheet", "concurrency")
    keywords = {name: getattr(given, name) for name in names}
    keywords["options"] = gx.Options(logprobs=given.logprobs or None, max_output_tokens=given.max_output_tokens)
    return gx.enrich_file(model, instruct, given.source, given.target, **keywords)


def _output(fields: list[str] | None, schema: str | None) -> Any:
    """Give the answer's type. With neither fields nor a schema, it is text."""
    if fields and schema is not None:
        raise gx.OptionsError("give either --field or --schema")
    if schema is not None:
        try:
            data = json.loads(Path(schema).expanduser().read_bytes())
        except (OSError, ValueError) as error:
            raise gx.OptionsError(f"{schema} cannot be read as a JSON Schema: {error}") from None
        if not isinstance(data, dict):
            raise gx.OptionsError(f"{schema} must hold a JSON Schema, which is an object")
        return data
    types = dict(map(_field, fields or ()))
    if len(types) < len(fields or ()):
        raise gx.OptionsError(f"two fields have one name: {' '.join(fields or ())}")
    return TypedDict("Answer", types) if types else str  # type: ignore[operator]


def _field(text: str) -> tuple[str, Any]:
    name, _, kind = (each.strip() for each in text.partition(":"))
    if not name or (type_ := _type(kind)) is None:
        raise gx.OptionsError(f"--field {text!r} must be NAME:TYPE, where TYPE is {_TYPES_IN_WORDS}. Or use --schema")
    return name, type_


def _type(text: str) -> Any:
    """Give the type that a field's text names, or `None` if it names none."""
    if (of_list := re.fullmatch(r"list\[(.*)\]", text, re.IGNORECASE)) and (element := _type(of_list[1].strip())):
        return GenericAlias(list, element)
    labels = tuple(each.strip() for each in text.split(","))
    if len(labels) > 1 and all(each and each.count("[") == each.count("]") for each in labels):
        return Literal[labels]
    return _TYPES.get(text)


def _report(summary: gx.FileSummary, given: argparse.Namespace) -> int:
    path = summary.trial_path or given.target
    print(f"Wrote {summary.rows:,} rows to {path}. This run's cost: {_dollars(summary.cost)}.")
    if given.sample is not None:
        print(f"The projected cost of all rows: {_dollars(summary.projected_cost)}.")
    if summary.short_rows:
        print(f"{summary.short_rows:,} rows of the source lacked their last cells, which were taken as blank.")
    if summary.notes:
        print(f"{len(summary.notes):,} lines below the table were taken as notes, such as {summary.notes[0]!r}.")
    if summary.failed and not (sys.stderr.isatty() and summary.commonest_error):  # Or else the bar has said it.
        print(failures_in_words(summary.failed, summary.rows, summary.commonest_error), file=sys.stderr)
    return _INCOMPLETE if summary.failed else _DONE


def _dollars(cost: Decimal | None) -> str:
    return "not known" if cost is None else format_dollars(cost)
