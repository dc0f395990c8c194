"""Finds a control by what pressing it does, not by what it is called."""

from collections import deque
from collections.abc import Callable
from functools import partial

from mirofish_contracts.core.steps.browser import PageName
from mirofish_contracts.drivers.browser.page import Page
from mirofish_contracts.drivers.errors import StepFailed, StepTimedOut

Presses = tuple[str, ...]
# Enough for a menu, its item and a confirmation.
_MAX_PRESSES = 3
_MAX_ATTEMPTS = 80


class Search:
    def __init__(
        self,
        page: Page,
        name: str,
        fill_in: Callable[[], None] = lambda: None,
        *,
        within: PageName = "setup",
    ) -> None:
        """The locator `name` narrows the first press. `fill_in` runs after each reload.

        A press that leads away from the page `within`, and from those below it, is not followed.
        """
        self._within = page.path_of(within)
        self._page, self._selector, self._fill_in = page, page.locators.get(name, ""), fill_in
        self.tried: list[Presses] = []
        if not page.until(lambda: page.controls(self._selector), page.grace) and self._selector:
            cause = f"browser.locators.{name} matches no enabled control on the page"
            raise StepFailed(cause, "Correct it")

    def run(self, worked: Callable[[], bool], *, reload: bool = False) -> list[str] | None:
        """Returns the labels of the presses that worked. What a press reveals is tried next.

        With `reload`, each attempt gets a fresh page, so that no press affects a later one.
        """
        page, at_first, labels = self._page, set(self._page.controls()), {}
        queue: deque[Presses] = deque((name,) for name in page.controls(self._selector))
        while queue:
            if len(self.tried) == _MAX_ATTEMPTS:
                remedy = "Name one in browser.locators"
                raise StepTimedOut("the page has too many controls to try", remedy)
            if not self._reach(presses := queue.popleft(), reload):
                continue
            known = at_first.union(page.controls())
            labels[presses[-1]] = page.press(presses[-1])
            self.tried.append(presses)
            if worked():
                return [labels[name] for name in presses]
            if len(presses) < _MAX_PRESSES and self._is_within():
                revealed = [name for name in page.controls() if name not in known]
                queue.extendleft((*presses, name) for name in reversed(revealed))
        return None

    def _reach(self, presses: Presses, reload: bool) -> bool:
        """Brings the last control onto the page. Returns False if it does not come back."""
        continues = presses[:-1] == (self.tried[-1] if self.tried else ())
        if (continues or (not reload and self._is_within())) and self._has(presses[-1]):
            return True
        self._page.open()
        self._fill_in()
        for number, name in enumerate(presses, start=1):
            if not self._page.until(partial(self._has, name), self._page.grace):
                return False
            if number < len(presses):
                self._page.press(name)
        return True

    def _has(self, name: str) -> bool:
        return name in self._page.controls()

    def _is_within(self) -> bool:
        return self._page.path.startswith(self._within)
