"""Models and runs on virtual time."""

import reactivex as rx
from reactivex.disposable import CompositeDisposable, Disposable
from reactivex.scheduler import HistoricalScheduler

import golato_rx as gx

REQUEST = gx.Request([gx.user("Hi")])


class Timeline:
    """`marble` makes models; `run` plays an observable to its end and gives `(second, event)` pairs."""

    def __init__(self):
        self.scheduler = HistoricalScheduler()
        self.started = []  # (second, model)
        self.reported = []  # Each usage that a model made known.
        self.open = 0
        self.ending = None

    @property
    def now(self):
        return round(self.scheduler.now.timestamp(), 3)

    def marble(self, name, *diagrams, error=None, usage=None):
        """One diagram for each request, the last repeated, at one second a character.

        `S` starts the response, a lower-case letter is a text delta, `|` completes, `#` fails, and `-` is silence.
        """

        def subscribe(observer, _):
            turn = sum(model == name for _, model in self.started)
            self.started.append((self.now, name))
            self.open += 1
            play = self._player(observer, name, error, usage)
            timers = [
                self.scheduler.schedule_relative(float(second), play, mark)
                for second, mark in enumerate(diagrams[min(turn, len(diagrams) - 1)])
                if mark != "-"
            ]
            return CompositeDisposable(*timers, Disposable(self._closed))

        def model(request):
            return rx.create(subscribe)

        model.name = name
        return model

    def _closed(self):
        self.open -= 1

    def _player(self, observer, name, error, usage):
        seen = []

        def emit(event):
            seen.append(event)
            observer.on_next(event)

        def message(**fields):
            text = "".join(event.delta for event in seen if isinstance(event, gx.TextDelta))
            return gx.AssistantMessage([gx.Text(text)] if text else [], seen[0].id, name, usage=usage, **fields)

        def play(_, mark):
            if mark == "#":
                failure = error or gx.ServerError(f"{name} is down")
                emit(gx.Failed(failure, message(stop_reason="error", error=str(failure)) if seen else None))
                return observer.on_error(failure)
            if usage and not seen:
                self.reported.append(usage)
                reply.usage(usage)
            reply.start()
            if mark == "|":
                reply.finish()
                emit(gx.StepComplete(message(), usage))
                observer.on_completed()
            elif mark != "S":
                reply.text(mark)
            return None

        reply = gx.Reply(REQUEST, name, emit)
        return play

    def subscribe(self, observable, at=0.0):
        seen = []

        def end(error=None):
            self.ending = error or "completed"

        def start(*_):
            subscription.add(
                observable.subscribe(lambda event: seen.append((self.now, event)), end, end, scheduler=self.scheduler)
            )

        subscription = CompositeDisposable()
        self.scheduler.schedule_relative(float(at), start)
        return seen, subscription

    def run(self, observable):
        seen, _ = self.subscribe(observable)
        self.scheduler.start()
        return seen

    def draw(self, observable):
        """What a consumer sees, as text such as `"2:S(b) 2:x 3:|"`."""
        return " ".join(f"{second:g}:{mark}" for second, event in self.run(observable) if (mark := _mark(event)))


def _mark(event):
    match event:
        case gx.StepStart():
            return f"S({event.model})"
        case gx.TextDelta():
            return event.delta
        case gx.AttemptDiscarded():
            return f"D({event.model}{',shown' if event.shown else ''})"
        case gx.StepComplete():
            return "|"
        case gx.Failed():
            return f"#{type(event.error).__name__}"
        case gx.StepRequest():
            return f"Q{event.number}"
        case gx.Stopped():
            return f"X({event.reason})"
    return None
