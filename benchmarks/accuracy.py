"""How right models are on a labelled file, with examples, in packs or in a cascade, and how confidence ranks answers.

    python benchmarks/accuracy.py rows.csv http://127.0.0.1:8080/v1 openai:gpt-5-nano

The file is CSV with the columns `text` and `label`. Its first rows of each label are the examples, and are not scored.
A model is a preset's name or the URL of a Chat Completions server. With `--keep`, answers are stored and a rerun pays
only for those that it lacks, so servers that cannot run together can be started one after another.

With `--cascade`, the first model is the small one and the last the large one. The cascades are given each model's plain
answers again, with their tokens, so they send nothing.
"""

import argparse
import csv
import itertools
import time
from pathlib import Path
from typing import Any, Literal

import golato_rx as gx

Row = dict[str, str]


def model_named(name: str) -> gx.Model:
    """Make a model of a preset's name, of `URL`, or of `NAME=URL`."""
    label, _, url = name.rpartition("=")
    return gx.chat(label or "local", base_url=url) if url.startswith("http") else gx.model(name)


def split(rows: list[Row], labels: list[str], examples: int) -> tuple[list[Row], list[Row]]:
    """Take the labels in turn for the examples, and leave the other rows."""
    by_label = [[row for row in rows if row["label"] == label] for label in labels]
    taken = list(itertools.islice(itertools.chain.from_iterable(zip(*by_label, strict=False)), examples))
    return taken, [row for row in rows if row not in taken]


def ranking(score: gx.Evaluation[Any]) -> str:
    """Say how often a right answer is surer than a wrong one, where chance gives 50%, and how right each half is."""
    right, wrong = (
        [sure.overall for each in rows if (sure := gx.confidence(each.result))] for rows in (score.right, score.wrong)
    )
    if not (right and wrong):
        return "confidence: nothing to rank"
    wins = sum((a > b) + (a == b) / 2 for a in right for b in wrong) / (len(right) * len(wrong))
    marks = [mark for _, mark in sorted([(each, 1) for each in right] + [(each, 0) for each in wrong])]
    unsure, sure_half = marks[: len(marks) // 2], marks[len(marks) // 2 :]
    halves = f"{sum(sure_half) / len(sure_half):.0%} in the surer half, {sum(unsure) / len(unsure):.0%} in the other"
    return f"confidence ranks right above wrong in {wins:.0%} of pairs; {halves}"


def replaying(name: str, score: gx.Evaluation[Any]) -> gx.Model:
    """Make a model that gives the responses of an evaluation again, each to its own prompt."""
    results = {each.result.messages[0].parts: each.result for each in score.right + score.wrong if each.result.messages}

    @gx.custom_model(name)
    async def respond(request: gx.Request, reply: gx.Reply) -> None:
        result = results.get(request.messages[-1].parts)
        if result is None or (message := result.final) is None or message.error:
            raise gx.BadRequest("the model failed on this row")
        reply.text(message.text)
        reply.logprobs(message.logprobs.tokens(message.text) if message.logprobs else [])
        reply.finish(message.stop_reason, result.usage)

    return respond


def cascades(small: gx.Model, large: gx.Model, share: float) -> dict[str, gx.Cascade]:
    """Make a cascade of each kind: one that promises `share` of agreement, and one that wants so much confidence."""

    def is_sure(result: gx.Ok[Any]) -> bool:
        return (sure := gx.confidence(result)) is not None and sure.overall >= share

    return {
        f"cascade, agreement={share}": gx.cascade(small, large, agreement=share, seed=0),
        f"cascade, confidence of {share} or more": gx.cascade(small, large, accept=is_sure),
    }


def tokens_by_model(score: gx.Evaluation[Any]) -> str:
    totals: dict[str, gx.Usage] = {}
    for each in score.right + score.wrong:
        for model, usage in each.result.usage_by_model.items():
            totals[model] = totals.get(model, gx.Usage()) + usage
    return "; ".join(f"{model}: {each.input_tokens:,} in, {each.output_tokens:,} out" for model, each in totals.items())


def report(name: str, score: gx.Evaluation[Any], seconds: float) -> None:
    usages = [each.result.usage or gx.Usage() for each in score.right + score.wrong]
    tokens = (
        f"{sum(each.input_tokens for each in usages):,} tokens in, {sum(each.output_tokens for each in usages):,} out"
    )
    print(f"{name}: {score.exact} of {score.exact.count} rows, {score.failed} failed; {tokens}; {seconds:.0f} s")
    print(f"  {ranking(score)}", flush=True)


def main(given: argparse.Namespace) -> None:
    with given.file.open(newline="", encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    labels = sorted({row["label"] for row in rows})
    examples, rows = split(rows, labels, given.examples)
    plain = gx.Instruct(given.prompt or f"Is this {' or '.join(labels)}?\n\n{{{{text}}}}", Literal[tuple(labels)])
    taught = plain.with_examples([(row, row["label"]) for row in examples])
    keywords: dict[str, Any] = {"expected": {"answer": "label"}, "concurrency": given.concurrency}
    keywords["options"] = gx.Options(temperature=0, max_output_tokens=30, logprobs=given.logprobs or None)
    scores: dict[str, gx.Evaluation[Any]] = {}

    def score(name: str, model: gx.Model, instruct: gx.Instruct[Any], **more: Any) -> None:
        began = time.monotonic()
        if given.keep:  # A packed job would replay the plain one's answers, so it gets a version of its own.
            more |= {"checkpoint": given.keep, "version": more.get("pack")}
        scores[name] = gx.evaluate(model, instruct, rows[: given.rows], **keywords, **more)
        report(name, scores[name], time.monotonic() - began)

    for name in given.models:
        score(f"{name}, plain", model_named(name), plain)
        score(f"{name}, {len(examples)} examples", model_named(name), taught)
        if given.pack:
            score(f"{name}, pack={given.pack}", model_named(name), plain, pack=given.pack)
            score(f"{name}, {len(examples)} examples, pack={given.pack}", model_named(name), taught, pack=given.pack)
    for share in given.cascade:
        small = replaying("small", scores[f"{given.models[0]}, plain"])
        large = replaying("large", scores[f"{given.models[-1]}, plain"])
        for name, cascade in cascades(small, large, share).items():
            began = time.monotonic()
            scores[name] = gx.evaluate(cascade, plain, rows[: given.rows], **keywords, give_up_after=None)
            report(name, scores[name], time.monotonic() - began)
            print(f"  {tokens_by_model(scores[name])}; {cascade.report()}")
    for (first, a), (second, b) in itertools.combinations(scores.items(), 2):
        print(f"[{second}] minus [{first}]: {b.compare(a)['answer']}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("file", type=Path)
    parser.add_argument("models", nargs="+", help="preset:name, URL or NAME=URL")
    parser.add_argument("--prompt", help="with the slot {{text}}")
    parser.add_argument("--rows", type=int, help="score only the first so many")
    parser.add_argument("--pack", type=int, help="also score with so many rows in each request")
    parser.add_argument("--cascade", type=float, nargs="+", default=[], metavar="SHARE", help="such as 0.8 0.9")
    parser.add_argument("--examples", type=int, default=4)
    parser.add_argument("--concurrency", type=int, default=2)
    parser.add_argument("--logprobs", action=argparse.BooleanOptionalAction, default=True)
    parser.add_argument("--keep", type=Path, help="a checkpoint")
    main(parser.parse_args())
