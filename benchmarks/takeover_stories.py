"""What the owners in `takeovers.py` are doing when they are struck, and what must hold afterwards."""

import asyncio
import collections
import contextlib
import json

import golato_rx as gx


class Story:
    """A child process calls `begin`, and another process calls `finish`. Both note what they do in one file."""

    events = 0  # About how many events and accepted inputs `begin` has.

    def __init__(self, store, id, notes):
        self.store, self.id, self._notes = store, id, notes
        self.on_accepted = lambda: None
        notes.touch()

    def note(self, text):
        with self._notes.open("a") as file:
            file.write(f"{text}\n")

    def accepted(self, text):
        self.note(f"accepted {text}")
        self.on_accepted()

    def noted(self, kind):
        lines = [line.partition(" ") for line in self._notes.read_text().splitlines()]
        return collections.Counter(rest for first, _, rest in lines if first == kind)

    def model(self, name, calls_for):
        """Make a model that calls what `calls_for(step)` gives. Some responses are slow, and get stored in part."""

        @gx.custom_model(name)
        async def model(request, reply):
            last_prompt = max(at for at, each in enumerate(request.messages) if isinstance(each, gx.UserMessage))
            step = self.step_of(request.messages, last_prompt)
            self.note(f"asked {name}-{step}")
            reply.text("Step ")
            await asyncio.sleep(0.1 if step % 4 == 0 else 0.01 * self.is_paced)
            reply.text(str(step))
            for tool, arguments in calls_for(step):
                reply.tool_call(None, tool, json.dumps(arguments))
            reply.finish(usage=gx.Usage(10, 1))

        return model

    is_paced = False

    def step_of(self, messages, last_prompt):
        return sum(isinstance(each, gx.ToolMessage) for each in messages)

    def tools(self):
        async def act(context, step):
            self.note(f"ran {context.call_id}")
            await asyncio.sleep(0.001 * (step % 3))
            return "done"

        async def pay(step: int, context: gx.ToolContext[None]) -> str:
            """Must never run twice."""
            return await act(context, step)

        @gx.tool(idempotent=True)
        async def look(step: int, context: gx.ToolContext[None]) -> str:
            """May run again if it had not finished."""
            return await act(context, step)

        async def ask(step: int, context: gx.ToolContext[None]) -> str:
            """Waits for an answer, and must never run twice."""
            await act(context, step)
            raise gx.Pending

        return [pay, look, ask, gx.tool(name="refund", approval=True)(pay)]

    @staticmethod
    def events_of(log, kind):
        """Give the events of that kind at any depth."""
        found = []
        for entry in log:
            event = entry.event
            while isinstance(event, gx.Nested):
                event = event.event
            found += [event] if isinstance(event, kind) else []
        return found

    def faults_of_calls(self, log):
        ran, names = self.noted("ran"), {each.id: each.name for each in self.events_of(log, gx.ToolExecStart)}
        starts = collections.Counter(each.id for each in self.events_of(log, gx.ToolExecStart))
        ends = collections.Counter(each.id for each in self.events_of(log, gx.ToolExecComplete))
        for id in {*ran, *[id for id, name in names.items() if name in ("pay", "look", "ask", "refund")]}:
            if not ends[id] <= ran[id] <= starts[id] or ends[id] > 1 or (names[id] != "look" and starts[id] > 1):
                yield f"{names.get(id)} was started {starts[id]} times, ran {ran[id]} times and ended {ends[id]} times"

    def faults_of_runs(self, log, kinds):
        marks = [each.event for each in log if isinstance(each.event, gx.RunStart | gx.Ok | gx.Err)]
        if (
            not all(isinstance(each, kinds if at % 2 else gx.RunStart) for at, each in enumerate(marks))
            or len(marks) % 2
        ):
            yield "a run has not exactly one result of the right kind"


class Steps(Story):
    """A run of 20 steps with two calls in each, while one message is queued and another steers."""

    STEPS = 20
    events = STEPS * 18

    def open(self, *stages):
        model = self.model(
            "worker", lambda step: [(name, {"step": step}) for name in ("pay", "look") if step < self.STEPS]
        )
        return gx.Conversation(model, self.id, store=self.store, tools=self.tools(), stages=stages)

    async def begin(self, chat):
        for text, on_busy in [("first", "queue"), ("queued", "queue"), ("steering", "steer")]:
            await chat.send(text, on_busy=on_busy, id=text)
            self.accepted(text)
        await chat.result()

    async def finish(self, chat):
        await chat.send("after", id="after")
        await chat.result()

    def faults(self, log, history):
        yield from self.faults_of_calls(log)
        yield from self.faults_of_runs(log, gx.Ok)
        received = [each.message.text for each in self.events_of(log, gx.Received)]
        taken = [each.text for each in history if isinstance(each, gx.UserMessage)]
        if sorted(taken) != sorted(set(received)) or not {*self.noted("accepted"), "after"} <= set(taken):
            yield f"{received} were accepted, and {taken} were taken"
        first = self.events_of(log, gx.Ok)[0]
        answers = [answer for each in first.messages if isinstance(each, gx.ToolMessage) for answer in each.results]
        if len(answers) != 2 * self.STEPS or first.usage.output_tokens < self.STEPS + 1:
            yield f"the run has {len(answers)} tool results, and {first.usage}"
        finished = {each.id for each in self.events_of(log, gx.ToolExecComplete)}
        for answer in answers:
            if answer.is_error == (answer.call_id in finished) or (answer.is_error and answer.name == "look"):
                yield f"{answer.name} was answered {answer.text!r}"


class Nested(Story):
    """A run that works two `as_tool`s deep, and waits there twice: for two answers, and then for two approvals."""

    INNER = (("pay", "look"), ("ask", "pay", "ask"), ("pay", "look"), ("refund", "refund"), ("pay", "look"), ())
    events, is_paced = 220, True

    def open(self, *stages):
        model, tools = (
            self.model("inner", lambda step: [(name, {"step": step}) for name in self.INNER[step]]),
            self.tools(),
        )
        for name, caller in (("inner", "middle"), ("middle", "outer")):
            tools = [gx.as_tool(model, name=name, description=name, tools=tools)]
            model = self.model(caller, lambda step, name=name: [] if step else [(name, {"prompt": "Go."})])
        return gx.Conversation(model, self.id, store=self.store, tools=tools, stages=stages)

    async def begin(self, chat):
        await chat.send("Go.", id="only")
        while (await chat.result()).pending:
            for each in (await chat.status()).pending:
                if each.call.id in self.noted("accepted"):
                    self.note(f"lost {each.call.id}")
                with contextlib.suppress(gx.OptionsError):  # An owner that was frozen finds it decided.
                    await chat.decide({each.call.id: gx.Answer(each.call.id) if each.kind == "answer" else True})
                    self.accepted(each.call.id)

    finish = begin

    def faults(self, log, history):
        yield from self.faults_of_calls(log)
        yield from self.faults_of_runs(log, gx.Ok)
        wanted = {"outer-0", "outer-1", "middle-0", "middle-1", *[f"inner-{step}" for step in range(len(self.INNER))]}
        responses = [each.message for each in self.events_of(log, gx.StepComplete)]
        if sorted(f"{each.model}-{each.text.split()[1]}" for each in responses) != sorted(wanted):
            yield f"the log has the responses {[(each.model, each.text) for each in responses]}"
            return
        if (asked := self.noted("asked")).total() > len(wanted) + 1:
            yield f"more than the one response that was cut was asked for again: {asked}"
        last_request = [each for each in self.events_of(log, gx.StepRequest) if len(each.request.messages) > 9][-1]
        told = {one.call_id: one for each in last_request.request.messages[2::2] for one in each.results}
        ended = {each.id for each in self.events_of(log, gx.ToolExecComplete | gx.ToolExecError)}
        for id in self.noted("accepted"):
            if self.noted("lost") or not (told[id].text == id if told[id].name == "ask" else id in ended):
                yield f"the decision on {told[id].name} was lost"


class Rewinds(Story):
    """Three prompts, of which the second is edited during its run, and the third is regenerated after its own."""

    events = 200

    def step_of(self, messages, last_prompt):
        return (len(messages) - last_prompt) // 2

    def open(self, *stages):
        model = self.model("worker", lambda step: [(name, {"step": step}) for name in ("pay", "look") if step < 2])
        return gx.Conversation(model, self.id, store=self.store, tools=self.tools(), stages=stages)

    async def begin(self, chat):
        await chat.result(await chat.send("one"))
        position = await chat.send("mistyped")
        await asyncio.sleep(0.11)
        with contextlib.suppress(gx.OptionsError):
            await chat.send("two", replaces=position)
            self.accepted("two")
            await chat.result(await chat.send("three"))
            await chat.regenerate()
            self.accepted("again")
            await chat.result()

    async def finish(self, chat):
        await chat.send("after")
        await chat.result()

    def faults(self, log, history):
        yield from self.faults_of_calls(log)
        yield from self.faults_of_runs(log, gx.Ok | gx.Err)
        standing, waiting = [], []  # The prompts that runs have taken and the queued ones, as a watcher works them out.
        for entry in log:
            if isinstance(event := entry.event, gx.Received):
                waiting.append(event)
            elif entry.takes is not None:
                standing.append(waiting.pop(0))
            elif isinstance(event, gx.Rewound):
                standing, waiting = [
                    [one for one in each if one.position < event.position] for each in (standing, waiting)
                ]
        prompts = [each.text for each in history if isinstance(each, gx.UserMessage)]
        if waiting or prompts != [each.message.text for each in standing]:
            yield f"the history has {prompts}, but the log says {standing} and {waiting}"
        if len(self.events_of(log, gx.Rewound)) < self.noted("accepted").total() or {"mistyped", "two"} <= set(prompts):
            yield f"a rewind was lost or half done: {prompts}"
        if list(self.events_of(log, gx.Ok)[-1].history) != history:
            yield "the model's history is not that of history()"


STORIES = {"steps": Steps, "nested": Nested, "rewinds": Rewinds}
