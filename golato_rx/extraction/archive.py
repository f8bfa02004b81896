"""Turning a job's results into the rows of its checkpoint, and back."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from golato_rx.extraction.checkpoint import Checkpoint, Stored
from golato_rx.extraction.replay import Rule, is_finished, provider_tools_of, tools_of
from golato_rx.extraction.version_1 import Version1
from golato_rx.flows.identity import messages_identity, request_identity
from golato_rx.runs.params import Params
from golato_rx.structured.instruct import Instruct
from golato_rx.structured.output import output_for
from golato_rx.values.errors import ParseError, StoreError
from golato_rx.values.jsontext import Json, digest, dumps, loads
from golato_rx.values.messages import AssistantMessage, Message, UserMessage, as_messages, user
from golato_rx.values.model_info import ModelInfo
from golato_rx.values.request import Request
from golato_rx.values.results import Ok
from golato_rx.values.storage import dump_messages, load_messages
from golato_rx.values.usage import Usage, total


class RowRequest(NamedTuple):
    """One row's request. `key` is the row's, as JSON, or empty. `earlier` are the messages before its prompt."""

    digest: str
    key: str
    prompt: UserMessage
    output: Any
    earlier: tuple[Message, ...]


class StoredResult(NamedTuple):
    """A stored result that is not yet parsed. `old_digest` is set for one of version 1."""

    result: Ok[AssistantMessage]
    made_with: Json
    old_digest: str | None = None


class Archive:
    """Finds and keeps a job's results in a checkpoint. With no `rule` that is this run's own, so all of it is valid."""

    def __init__(self, checkpoint: Checkpoint, rule: Rule | None, params: Params, version: str | None) -> None:
        self.rule = rule
        self.close = checkpoint.close
        self._checkpoint = checkpoint
        self._earlier = as_messages(params.get("messages") or ())
        self._version_1 = Version1(rule, params) if rule and checkpoint.has_version_1 else None
        shared = Request((*self._earlier, user()), params.get("system"), tools_of(params), provider_tools_of(params))
        decisions = sorted((call, repr(decision)) for call, decision in (params.get("approvals") or {}).items())
        self._job = digest([request_identity(shared), version, len(params.get("stages") or ()), decisions])

    def question(self, key: str, instruct: Instruct[Any]) -> RowRequest:
        output, prompt, earlier = instruct.output, instruct.render(), instruct.after_examples(self._earlier)
        schema = output_for(output).derived("digest", lambda each: digest(each.schema))
        asked = messages_identity([*earlier[: 2 * len(instruct.examples)], prompt])
        return RowRequest(digest([self._job, output is str, schema, asked]), key, prompt, output, earlier)

    def find(self, question: RowRequest, of_any_key: bool) -> Iterator[StoredResult]:
        """Yield the results that this job could have produced, if they pass its checks."""
        rule, old = self.rule, self._version_1
        for stored in self._checkpoint.find(question.digest, None if of_any_key else question.key):
            found = self._load(question, stored)
            if rule is None or rule.allows(found.result, found.made_with):
                yield found
        if rule and old and question.earlier is self._earlier:  # Version 1 had no examples.
            for old_digest in old.digests(question.prompt, question.output):
                for stored in self._checkpoint.find_version_1(old_digest, question.key):
                    result = self._load(question, stored).result
                    if is_finished(result) and (needs := old.made_with(result)) and rule.allows(result, needs):
                        yield StoredResult(result, needs, old_digest)

    def claim(self, question: RowRequest, found: StoredResult) -> None:
        """Store a result of version 1 that is being replayed in today's form."""
        if found.old_digest is not None:
            self._add(question, found.result, found.made_with)
            self._checkpoint.remove_version_1(found.old_digest, question.key)

    def keep(self, question: RowRequest, result: Ok[Any], attempts: Mapping[str, ModelInfo], pack: int) -> None:
        self._add(question, result, self.rule.made_with(result, attempts, pack) if self.rule else {})

    def _add(self, question: RowRequest, result: Ok[Any], made_with: Json) -> None:
        usage = {model: _counts(each) for model, each in result.usage_by_model.items()}
        stored = Stored(
            dump_messages(result.messages[1:]), dumps(usage).decode(), result.stopped, dumps(made_with).decode()
        )
        self._checkpoint.add(question.digest, question.key, stored)

    def _load(self, question: RowRequest, stored: Stored) -> StoredResult:
        try:
            messages = (question.prompt, *load_messages(stored.messages))
            by_model = {model: Usage(*counts) for model, counts in loads(stored.usage).items()}
            final = [each for each in messages if isinstance(each, AssistantMessage)][-1]
            made_with = loads(stored.made_with or "{}")
        except (ParseError, ValueError, TypeError, IndexError) as error:
            raise StoreError(f"{self._checkpoint.name} has a damaged row for the key {question.key}: {error}") from None
        result = Ok(
            final,
            final=final,
            messages=messages,
            history=question.earlier + messages,
            usage=total(by_model.values()),
            usage_by_model=by_model,
            stopped=stored.stopped,
        )
        return StoredResult(result, made_with)


def _counts(usage: Usage) -> list[object]:
    """Give a usage as it is stored: the arguments that make it again."""
    tokens = [usage.input_tokens, usage.output_tokens, usage.cached_input_tokens, usage.cache_write_tokens]
    return [*tokens, usage.reasoning_tokens, *([usage.extras] if usage.extras else [])]
