"""Performs `Walk`: presses each control of a page, and types wherever that reaches someone new.

Controls are told apart by their place in the markup, so the walk is the same in every language.
"""

import re
import zlib
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from mirofish_contracts.core.history import Act, Exchange
from mirofish_contracts.core.json_values import mapping, rows
from mirofish_contracts.core.markers import first_entity_number
from mirofish_contracts.core.messages import shorten
from mirofish_contracts.core.observations import PageRequest, Screen, Screens
from mirofish_contracts.core.steps import AwaitEnd
from mirofish_contracts.core.steps.browser import Walk
from mirofish_contracts.drivers.browser.page import Page, performs_on_page
from mirofish_contracts.drivers.browser.proxy import is_read
from mirofish_contracts.drivers.documents import saved_bytes
from mirofish_contracts.drivers.session import Session
from mirofish_contracts.pipeline import routes
from mirofish_contracts.pipeline.canaries import CANARY_OR_RESIDENT, TYPED, canaries_in, canary
from mirofish_contracts.pipeline.views import ROWS_AT_ONCE

Presses = tuple[str, ...]
_MOST_PRESSES = 70
_MOST_ALIKE = 4
"""Of the controls in one list, such as those of a feed's rows."""
_MOST_ERRORS = 3
_LOG_PARTS = 3
# Any other write would start or end a job, and so change what the later pages show.
_HARMLESS_WRITES = re.compile(
    r"POST /api/(simulation/(interview.*|prepare)|report/(chat|tools/.*))"
)


@performs_on_page(Walk)
def _walk(session: Session, page: Page, step: Walk, act: Act) -> None:
    _confine(session, page, is_live=step.page == "run")
    page.keep_polls_apart()
    walker = _Walker(session, page, step)
    walker.walk()
    act.note(walker.seen)


def _confine(session: Session, page: Page, *, is_live: bool) -> None:
    """Keeps the tab from changing the simulation, and from listing other scenarios' ones.

    That lasts beyond the step, since a page may try a refused request again later.
    """
    stack, proxy = session.stack, page.proxy
    ids = [value for name, value in session.ids.items() if name.endswith("_id")]

    def forwards(request: Exchange) -> bool:
        route = stack.served.route_for(request.route.split(" ")[0], urlsplit(request.path).path)
        if route and not route.inherited and not is_read(request):
            names_ours = any(each in f"{request.path} {request.sent}" for each in ids)
            return stack.owned and route.method == "POST" and names_ours
        return is_read(request) or bool(_HARMLESS_WRITES.fullmatch(request.route))

    proxy.forwards = forwards
    proxy.replayed = {e.route: e for e in session.history.exchanges() if e.route == routes.START}
    for status in (
        e for a in session.acts_of(AwaitEnd) for e in a.all(routes.RUN_STATUS)[-1:] if is_live
    ):
        # A page that is told of the run's end may never ask for its actions.
        live = {k: False if k.endswith("_completed") else v for k, v in status.data.items()}
        live |= {k: True for k in live if k.endswith("_running")} | {"runner_status": "running"}
        body = mapping(status.body) | {"data": live}
        proxy.replayed[f"GET {status.path}"] = status.model_copy(update={"body": body})
    for route in routes.LISTS if not session.acts_of(Walk)[1:] else ():
        with session.lock("reports", reads=True):
            listing = session.read(route, params={"limit": ROWS_AT_ONCE})
        own = [r for r in rows(mapping(listing.body).get("data")) if any(i in str(r) for i in ids)]
        listing.body = mapping(listing.body) | {"data": own, "count": len(own)}
    proxy.replayed |= {e.route: e for e in session.history.exchanges() if e.route in routes.LISTS}


class _GrowingLog:
    """Cuts the answers with a report's log, as if it were still being written."""

    polls = 0

    def cut(self, answer: Exchange) -> dict[str, Any] | None:
        entries, total = rows(answer.data.get("logs")), answer.data.get("total_lines")
        if not (answer.route.endswith("/agent-log") and isinstance(total, int)):
            return None
        self.polls += 1
        written = min(total, total * self.polls // _LOG_PARTS)
        kept = entries[: max(0, len(entries) - (total - written))]
        return mapping(answer.body) | {"data": answer.data | {"logs": kept, "total_lines": written}}


class _Walker:
    def __init__(self, session: Session, page: Page, step: Walk) -> None:
        self._session, self._page, self._step = session, page, step
        self._path = page.path_of(step.page)
        # Other pages show the same drawing of the graph.
        self._with_drawings = step.page == "graph"
        self.seen = Screens()
        self._now: dict[str, Any] = {}
        self._lines: set[str] = set()
        self._noted = 0
        self._listeners: set[tuple[str, str]] = set()

    def walk(self) -> None:
        """Goes depth first, so that what a press reveals is tried while it is there."""
        if self._step.page == "report":
            self._poll_in_parts()
        self._open()
        # Until it was left, the previous page may have retried a refused request.
        self._noted = len(self._page.proxy.traffic) - len(self._page.traffic)
        # Twice, since a page may show again what an earlier poll brought.
        for _ in range(2):
            self._page.probe("poll")
            self._look()
        self._note(Screen())
        self.seen.errors = self._page.errors[:_MOST_ERRORS]
        # The pages share their frame, such as the header, which is walked on the first one only.
        walks = self._session.acts_of(Walk)
        known = {name for act in walks for name in act.saw(Screens).pressed}
        waiting: list[Presses] = [(name,) for name in self._last_first(known)]
        known.update(self._controls())
        self._converse("")
        for _ in range(_MOST_PRESSES):
            while waiting and not self._reach(waiting[-1]):
                waiting.pop()
            if not waiting:
                break
            presses = waiting.pop()
            label = self._controls()[presses[-1]]
            self._press(presses[-1])
            self.seen.pressed.append(presses[-1])
            if self._note(Screen(pressed=label)):
                revealed = self._last_first(known)
                known.update(revealed)
                waiting += [(*presses, name) for name in revealed]
                self._converse(label)
        self.seen.is_complete = not waiting

    def _poll_in_parts(self) -> None:
        """Opens the page while the report's log seems to grow with each poll."""
        log, proxy = _GrowingLog(), self._page.proxy
        plain, proxy.rewrite = proxy.rewrite, log.cut
        self._open()
        for _ in range(_LOG_PARTS):
            self._page.probe("poll")
            self._look()
        proxy.rewrite = plain
        if log.polls >= _LOG_PARTS:
            words = (w for text, _ in self._now["texts"] for w in CANARY_OR_RESIDENT.findall(text))
            self.seen.polled = [each.lower() for each in words]

    def _last_first(self, known: set[str]) -> list[str]:
        """The new controls, as a stack: in the page's order, but each list from its end.

        A page that confuses an item's position with its id is right for the first items.
        """
        new = [name for name in self._controls() if name not in known]
        lists = [name.rpartition(" ")[0] for name in new]
        return sorted(new, key=lambda name: -lists.index(name.rpartition(" ")[0]))

    def _controls(self) -> dict[str, str]:
        """The labels of the controls on the page now, by name."""
        found = dict(self._now["controls"])
        return {k: shorten(v, 120) for k, v in found.items() if int(k.split()[-1]) <= _MOST_ALIKE}

    def _open(self) -> None:
        self._page.open(self._path)
        if self._step.page == "home" and self._page.run(self._page.file_inputs.count()):
            for document in self._session.scenario.documents:
                self._page.attach(document.name, saved_bytes(document, self._session.marker))
        self._look()

    def _look(self) -> None:
        def is_ready() -> bool:
            self._now = self._page.probe("screen", self._with_drawings)
            return bool(self._now)

        self._page.expect(is_ready, "the page's requests were not answered")

    def _press(self, name: str) -> None:
        self._page.probe("pressAt", [name, self._with_drawings], repeat=False)
        self._look()

    def _reach(self, presses: Presses) -> bool:
        """Brings the last control onto the page, by the presses that revealed it before."""
        for reopens in (False, True):
            if reopens or self._now["path"] != self._path:
                self._open()
            shown = [index for index, name in enumerate(presses) if name in self._controls()]
            for name in presses[max(shown, default=len(presses)) : -1]:
                self._press(name)
            self._noted = len(self._page.proxy.traffic)
            if presses[-1] in self._controls() and self._now["path"] == self._path:
                return True
        return False

    def _converse(self, label: str) -> None:
        """Types into a text box that is new, or that may now reach another agent."""
        resident = first_entity_number(label)
        listener = self._now["box"], "" if resident is None else f"{resident}"
        if not self._now["box"] or listener in self._listeners:
            return
        # The first two are asked twice, to see the earlier turn sent along.
        turns = 2 if sum(box == listener[0] for box, _ in self._listeners) < 2 else 1
        self._listeners.add(listener)
        for _ in range(turns):
            earlier = sum(len(each.saw(Screens).screens) for each in self._session.acts_of(Walk))
            word = canary("question", TYPED + earlier + len(self.seen.screens))
            self._page.probe("type", f"What will {self._session.marker} do, {word}?", repeat=False)
            self._look()
            if not self._note(Screen(pressed=label, typed=word)):
                return
        # A text that stays in a search box would hide everything.
        self._page.probe("clearTextBox")
        self._look()

    def _note(self, screen: Screen) -> bool:
        """Completes and stores the screen. Returns whether the page is still the same one."""
        if self._now["path"] != self._path:
            self._page.await_idle()
            screen.left_for = self._page.path
        screen.is_waiting = self._now["isWaiting"]
        for text, place in () if screen.left_for else self._now["texts"]:
            number = zlib.crc32(place.encode(errors="replace")) % 10_000
            screen.words += [(word.lower(), number) for word in CANARY_OR_RESIDENT.findall(text)]
            if (line := " ".join(text.split())) not in self._lines:
                self._lines.add(line)
                screen.lines.append(line)
        traffic = self._page.proxy.traffic[self._noted :]
        self._noted += len(traffic)
        screen.requests = [self._request(each) for each in traffic]
        self.seen.screens.append(screen)
        return not screen.left_for

    def _request(self, exchange: Exchange) -> PageRequest:
        address = urlsplit(exchange.path)
        route = self._session.stack.served.route_for(exchange.route.split(" ")[0], address.path)
        return PageRequest(
            route=route.name if route else exchange.route,
            sent=exchange.sent or dict(parse_qsl(address.query)),
            received=[] if is_read(exchange) else canaries_in(exchange.body),
        )
