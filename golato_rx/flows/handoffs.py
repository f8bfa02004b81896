"""Agents that pass a conversation on. The history alone says who is in charge, so that survives storage."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from reactivex import Observable, operators

from golato_rx.flows.flow import Flow, flow, models_in
from golato_rx.flows.versions import version_if_known
from golato_rx.models.model import Model, NamedModel
from golato_rx.tools.tool import tool, tool_info
from golato_rx.values.checks import as_tuple, check_model, require
from golato_rx.values.errors import OptionsError
from golato_rx.values.events import StepComplete, StepEvent, ToolCallEnd
from golato_rx.values.jsontext import digest
from golato_rx.values.messages import Message, ToolCall, ToolMessage
from golato_rx.values.request import Named, Request, ToolDefinition

_TRANSFER = "transfer_to_"
_AGENT_NAME = re.compile(r"[A-Za-z0-9_-]{1,52}")  # With the prefix, it must be a tool's name.


@dataclass(frozen=True, slots=True)
class Agent:
    """One member of `handoffs`. Its `system` prompt is added after the run's.

    `description` tells the other agents when to hand over to this one. `to` names the agents that it may hand over to,
    by default all others.
    """

    model: Model
    system: str | None = None
    tools: Sequence[Callable[..., Any] | ToolDefinition] = ()
    description: str = ""
    to: Sequence[str] | None = None

    def __post_init__(self) -> None:
        check_model(self.model)
        require(isinstance(self.system, str | None), "an agent's system", "text", self.system)
        require(isinstance(self.description, str), "an agent's description", "text", self.description)
        object.__setattr__(self, "tools", as_tuple("an agent's tools", self.tools))
        if self.to is not None:
            object.__setattr__(self, "to", as_tuple("to", self.to))


@dataclass(frozen=True, slots=True, kw_only=True)
class Handoffs(Flow):
    """The model that `handoffs` gives. Give its `tools` to the run: they are the agents' own and the transfers."""

    tools: tuple[Callable[..., Any] | ToolDefinition, ...] = field(repr=False)
    start: str
    agents: tuple[str, ...]

    def agent_of(self, messages: Sequence[Message]) -> str:
        """Give the name of the agent that is in charge after these messages."""
        return _agent_of(messages, self.start, self.agents)


def handoffs(start: str, **agents: Agent) -> Handoffs:
    """Make a model of several agents, which hand a conversation over by calling a tool `transfer_to_NAME`.

    The agent named `start` answers first. Each agent is offered its own tools, its transfers, and those of the run's
    tools that belong to no agent.
    """
    for name, agent in agents.items():
        require(_AGENT_NAME.fullmatch(name), "an agent's name", "1 to 52 letters, digits, _ or -", name)
        require(isinstance(agent, Agent), f"the agent {name}", "a gx.Agent", agent)
    require(isinstance(start, str) and start in agents, "start", f"one of the agents {list(agents)}", start)
    targets = {name: _targets_of(name, agents) for name in agents}
    transfers = {
        name: _transfer_to(name, agent) for name, agent in agents.items() if any(name in to for to in targets.values())
    }
    tools = _by_name([*[each for agent in agents.values() for each in agent.tools], *transfers.values()])
    offers = {
        name: frozenset([*_by_name(agent.tools), *[_TRANSFER + each for each in targets[name]]])
        for name, agent in agents.items()
    }
    needed = frozenset([_TRANSFER + name for name in transfers] or tools)
    team = _Team(start, agents, offers, frozenset(tools), needed)
    models = tuple([each.model for each in agents.values()])
    return Handoffs(team, models, team.version, tools=tuple(tools.values()), start=start, agents=tuple(agents))


def _targets_of(name: str, agents: Mapping[str, Agent]) -> Sequence[str]:
    others, named = [each for each in agents if each != name], agents[name].to
    for each in named or ():
        require(each in others, f"each agent that {name} may pass to", f"one of {others}", each)
    return others if named is None else named


def _transfer_to(name: str, agent: Agent) -> Callable[..., Any]:
    async def transfer() -> str:
        return "Transferred. Of several transfers at once, the first counts."

    description = f"Pass the conversation to the agent {name}, who then answers the user. {agent.description}"
    return tool(name=_TRANSFER + name, description=description.strip(), idempotent=True)(transfer)


def _by_name(
    tools: Sequence[Callable[..., Any] | ToolDefinition],
) -> dict[str, Callable[..., Any] | ToolDefinition]:
    found: dict[str, Callable[..., Any] | ToolDefinition] = {}
    for each in tools:
        if found.setdefault(name := tool_info(each).name, each) != each:
            raise OptionsError(
                f"two different tools of this team are named {name!r}: rename one with gx.tool(name=...)"
            )
    return found


def _agent_of(messages: Sequence[Message], start: str, agents: Sequence[str] | Mapping[str, Agent]) -> str:
    """The target of the last batch's first transfer. One that was not offered, or did not run, has an error result."""
    for message in reversed(messages):
        for result in message.results if isinstance(message, ToolMessage) else ():
            name = result.name.removeprefix(_TRANSFER)
            if name != result.name and name in agents and not result.is_error:
                return name
    return start


@dataclass(frozen=True, slots=True, eq=False)
class _Team:
    start: str
    agents: Mapping[str, Agent]
    offers: Mapping[str, frozenset[str]]  # The names of each agent's tools and transfers.
    owned: frozenset[str]  # Those of all agents.
    needed: frozenset[str]  # A stage may hide some of these, but a run with none was not given the team's tools.

    @property
    def version(self) -> str | None:
        """What a cache or a checkpoint compares. There is none if an agent's model is one that they cannot tell."""
        roles = [[name, agent.system, sorted(self.offers[name])] for name, agent in self.agents.items()]
        models = [agent.model for agent in self.agents.values()]
        return version_if_known(f"handoffs:{digest([self.start, roles])}", models)

    def __call__(self, request: Request) -> Observable[StepEvent]:
        given = {tool_info(each).name: each for each in request.tools}
        if self.needed and self.needed.isdisjoint(given):
            raise OptionsError("a run of handoffs needs the team's tools: pass tools=team.tools, beside any others")
        name = _agent_of(request.messages, self.start, self.agents)
        agent, offer = self.agents[name], self.offers[name]
        tools = {key: each for key, each in given.items() if key in offer or key not in self.owned}
        if isinstance(choice := request.options.tool_choice, Named) and choice.name in given.keys() - tools.keys():
            raise OptionsError(f"tool_choice names {choice.name!r}, which the agent in charge, {name}, does not have")
        system = "\n\n".join(filter(None, [request.system, agent.system])) or None
        response = flow(agent.model)(replace(request, system=system, tools=tuple(tools.values())))
        if all(isinstance(each, NamedModel) for each in models_in(agent.model)):
            return response
        # A model that writes its own events does not mark the calls to tools that it was not offered.
        return response.pipe(operators.map(functools.partial(_marked, given.keys() - tools.keys())))


def _marked(hidden: set[str], event: StepEvent) -> StepEvent:
    if isinstance(event, ToolCallEnd) and event.call.name in hidden:
        return ToolCallEnd(replace(event.call, offered=False))
    if isinstance(event, StepComplete) and any(call.name in hidden for call in event.message.tool_calls):
        parts = [
            replace(part, offered=False) if isinstance(part, ToolCall) and part.name in hidden else part
            for part in event.message.parts
        ]
        return replace(event, message=replace(event.message, parts=tuple(parts)))
    return event
