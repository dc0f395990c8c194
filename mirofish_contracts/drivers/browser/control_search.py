"""Finds a control by what pressing it does, not by what it is called."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from mirofish_contracts.drivers.browser.errors import TooSlow

if TYPE_CHECKING:
    from mirofish_contracts.drivers.browser.tab import Tab

Presses = tuple[str, ...]
# Enough for a menu, its item and a confirmation.
_DEEPEST = 3
_MOST_ATTEMPTS = 80


@dataclass
class Search:
    tab: "Tab"
    within: str
    """A press that leads out of this path is followed no further."""
    patience: float
    """Seconds that a control may take to come back on the reopened page."""
    selector: str = ""
    """Narrows the first press."""
    fill_in: Callable[[], None] = lambda: None
    """Done again whenever the page is reopened."""
    tried: list[Presses] = field(default_factory=list)

    def run(self, worked: Callable[[], bool], *, afresh: bool = False) -> list[str] | None:
        """The labels of the presses that worked. What a press reveals is tried next.

        `afresh` reopens the page for each attempt, so that no press alters a later one's effect.
        """
        at_first = set(self.tab.controls())
        labels: dict[str, str] = {}
        queue: deque[Presses] = deque((name,) for name in self.tab.controls(self.selector))
        while queue:
            if len(self.tried) == _MOST_ATTEMPTS:
                raise TooSlow(
                    "the page has too many controls to try", "Name one in browser.locators"
                )
            presses = queue.popleft()
            if not self._lead_up_to(presses, afresh):
                continue
            known = at_first.union(self.tab.controls())
            labels[presses[-1]] = self.tab.press(presses[-1])
            self.tried.append(presses)
            if worked():
                return [labels[name] for name in presses]
            if len(presses) < _DEEPEST and self.tab.path.startswith(self.within):
                revealed = [name for name in self.tab.controls() if name not in known]
                queue.extendleft((*presses, name) for name in reversed(revealed))
        return None

    def _lead_up_to(self, presses: Presses, afresh: bool) -> bool:
        """Brings the last control onto the page. One that came and went is given up."""
        follows = presses[:-1] == (self.tried[-1] if self.tried else ())
        may_go_on = follows or (not afresh and self.tab.path.startswith(self.within))
        if may_go_on and presses[-1] in self.tab.controls():
            return True
        self.tab.reopen()
        self.fill_in()
        for name in presses[:-1]:
            if not self._appears(name):
                return False
            self.tab.press(name)
        return self._appears(presses[-1])

    def _appears(self, name: str) -> bool:
        return self.tab.comes_true(lambda: name in self.tab.controls(), self.patience)
