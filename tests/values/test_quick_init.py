import dataclasses
import inspect
import pickle

import pytest

import golato_rx as gx


def test_defaults_factories_and_checks_work_as_in_any_dataclass():
    first, second = gx.AssistantMessage([gx.Text("a")]), gx.AssistantMessage(id="given")
    assert (first.parts, first.stop_reason, first.role) == ((gx.Text("a"),), "stop", "assistant")
    assert first.id.startswith("msg_") and first.id != gx.AssistantMessage().id and second.id == "given"
    assert pickle.loads(pickle.dumps(first)) == dataclasses.replace(first) == first
    with pytest.raises(dataclasses.FrozenInstanceError):
        first.model = "other"


def test_a_wrong_call_names_the_class_and_its_parameters():
    assert inspect.signature(gx.ToolCall).parameters["offered"].kind is inspect.Parameter.KEYWORD_ONLY
    with pytest.raises(TypeError, match=r"Spent.__init__\(\) takes 3 positional arguments but 4"):
        gx.Spent("model", gx.Usage(), None)
    with pytest.raises(TypeError, match=r"Text.__init__\(\) missing 1 required positional argument: 'text'"):
        gx.Text()
