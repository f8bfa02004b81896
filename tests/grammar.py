"""The grammar of events, as regular expressions over one letter for each event."""

import re

import golato_rx as gx

_LETTERS = {
    gx.RunStart: "",
    **dict.fromkeys((gx.AttemptStart, gx.UsageReported, gx.Allowance, gx.Spent, gx.Nested), ""),
    gx.Compacted: "K",
    gx.StepRequest: "Q",
    gx.StepStart: "S",
    gx.AttemptDiscarded: "D",
    gx.StepComplete: "C",
    gx.Failed: "F",
    gx.ToolResultsStart: "B",
    gx.ToolResultsComplete: "R",
    gx.Feedback: "K",
    gx.Stopped: "X",
    **dict.fromkeys((gx.ToolExecStart, gx.ToolExecDelta, gx.ToolExecComplete, gx.ToolExecError), "e"),
}
_DISCARDS = "(D|Sp*D)*"
_FAILURE = f"{_DISCARDS}(Sp*)?F"
_BATCH = "(Be*R)?"
_ASKING = "K*Q((Sp*)?D(K*Q)?)*"  # A step is sent again only after a discard.
_RESPONSE = re.compile(f"{_DISCARDS}Sp*C|{_FAILURE}")
_RUN = re.compile(f"{_BATCH}({_ASKING}Sp*C{_BATCH})*K*(X|F|{_ASKING}(Sp*)?F)?")


def letters(events):
    return "".join(_LETTERS.get(type(event), "p") for event in events)


def assert_response(events):
    assert _RESPONSE.fullmatch(letters(events)), letters(events)


def assert_run(events):
    assert isinstance(events[0], gx.RunStart)
    assert _RUN.fullmatch(letters(events)), letters(events)


def assert_sendable(history):
    """Each call is answered by the message after it, ids are unique, and storage keeps it all."""
    ids = []
    for message, following in zip(history, [*history[1:], None], strict=True):
        calls = [call.id for call in message.tool_calls] if isinstance(message, gx.AssistantMessage) else []
        results = [result.call_id for result in following.results] if isinstance(following, gx.ToolMessage) else []
        assert calls == results
        ids += calls
    assert len(ids) == len(set(ids))
    assert gx.load_messages(gx.dump_messages(history)) == list(history)
