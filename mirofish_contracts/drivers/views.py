"""Reads every view in `VIEWS` whose subject exists."""

from contextlib import nullcontext

from mirofish_contracts.core.history import Act
from mirofish_contracts.core.steps import Start
from mirofish_contracts.core.steps.canaries import Question, ReadViews
from mirofish_contracts.drivers.session import Session, performs
from mirofish_contracts.pipeline.views import PATH_VALUES, VIEWS, Due, Subject, view_named

_MOST_REQUESTS = 16
_LOCKS = {"graph": "graphs", "entity": "graphs", "history": "reports", "report": "reports"}


@performs(ReadViews)
def _read_views(session: Session, _: ReadViews, act: Act) -> None:
    session.ids |= PATH_VALUES
    due = Due()
    for subject in VIEWS:
        if subject == "entity" and (nodes := view_named("nodes").rows(act)):
            first = min(nodes, key=lambda node: str(node.get("name")))
            session.ids["entity_uuid"] = str(first.get("uuid"))
        if _exists(session, subject):
            due.subjects.append(subject)
            lock = _LOCKS.get(subject)
            with session.lock(lock, reads=True) if lock else nullcontext():
                _read(session, act, subject)
    act.note(due)


def _exists(session: Session, subject: Subject) -> bool:
    if subject == "no run":
        return "simulation_id" in session.ids and not session.acts_of(Start)
    if subject in ("run", "posts", "interviews"):
        return bool(session.acts_of(Question if subject == "interviews" else Start))
    id_names = {"entity": "entity_uuid", "history": "simulation_id"}
    return id_names.get(subject, f"{subject}_id") in session.ids


def _read(session: Session, act: Act, subject: Subject) -> None:
    """Sends each request once, however many views share it."""
    for view in VIEWS[subject]:
        ids = {view.sends: session.ids[view.sends]} if view.sends else {}
        carrier = "json" if view.route.startswith("POST") else "params"
        queries = list(view.queries())
        for query in queries:
            if not view.exchanges(act, **query):
                session.read(view.route, sent=ids | query, **{carrier: ids | query})
            # A stack that ignores the offset would give full pages for ever.
            if (following := view.next_page(act, **query)) and len(queries) < _MOST_REQUESTS:
                queries.append(following)
