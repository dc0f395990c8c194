"""Condenses a history into the events that a report shows."""

from collections.abc import Iterator

from mirofish_contracts.core.history import Act, History
from mirofish_contracts.core.messages import shorten
from mirofish_contracts.core.redaction import redact
from mirofish_contracts.core.results import Event
from mirofish_contracts.core.scenario import Scenario
from mirofish_contracts.core.steps import Start, Stop
from mirofish_contracts.core.text import count
from mirofish_contracts.pipeline import routes

_MAX_EVENTS = 80
_STATUS_FIELDS = {
    routes.BUILD_TASK: ("build task", "status"),
    routes.PREPARE_TASK: ("prepare task", "status"),
    routes.REPORT_TASK: ("report task", "status"),
    routes.SIMULATION: ("simulation", "status"),
    routes.START: ("run", "runner_status"),
    routes.STOP: ("run", "runner_status"),
    routes.RUN_STATUS: ("run", "runner_status"),
}


def timeline(history: History, only: Scenario | None = None) -> list[Event]:
    """Returns the last events, with like calls joined. `only` keeps just a scenario's steps."""
    acts = [act for act in history.acts if only is None or act.step in only.steps]
    events = [*map(_user_event, acts), *_status_changes(acts)]
    if only is None:
        for change in history.runner_counts:
            text = f"{count(change.runners, 'runner')} alive"
            events.append(Event(at=change.at, lane="process", text=text))
        events += _calls(history)
    joined: list[Event] = []
    for event in sorted(events, key=lambda each: each.at):
        event.at = round(event.at, 2)
        last = joined[-1] if joined else None
        if last and event.lane == "provider" and _is_same_kind(last, event):
            last.count, last.until = last.count + 1, event.at
        else:
            joined.append(event)
    return joined[-_MAX_EVENTS:]


def _is_same_kind(one: Event, other: Event) -> bool:
    return (one.lane, one.text, one.after_stop) == (other.lane, other.text, other.after_stop)


def _user_event(act: Act) -> Event:
    outcome = "" if act.outcome == "done" else f" ({act.outcome}: {act.detail})"
    return Event(at=act.began, lane="user", text=redact(f"{act.step}{outcome}")[:300])


def _status_changes(acts: list[Act]) -> Iterator[Event]:
    last_status: dict[str, object] = {}
    for exchange in sorted((e for act in acts for e in act.exchanges), key=lambda e: e.ended):
        subject, field = _STATUS_FIELDS.get(exchange.route, ("", ""))
        status = exchange.data.get(field)
        if status and last_status.get(subject) != status:
            last_status[subject] = status
            yield Event(at=exchange.ended, lane="status", text=shorten(f"{subject}: {status}", 100))


def _calls(history: History) -> Iterator[Event]:
    switches = [(act.began, False) for act in history.acts_of(Start)]
    for act in history.acts_of(Stop):
        switches += [(answer.ended, True) for answer in act.all(routes.STOP)]
    for call in history.calls:
        if call.stage != "embedding" or call.fault:
            _, stopped = max((each for each in switches if each[0] < call.at), default=(0, False))
            text = f"{call.stage} ({call.fault})" if call.fault else call.stage
            after_stop = stopped and call.stage == "agent"
            yield Event(at=call.at, lane="provider", text=text, after_stop=after_stop)
