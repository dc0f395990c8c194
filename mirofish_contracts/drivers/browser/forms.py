"""Locators, and the one kind of form that the pages have: a text box and its button."""

from typing import TYPE_CHECKING

from mirofish_contracts.drivers.browser.errors import Trouble
from mirofish_contracts.drivers.session import Session

if TYPE_CHECKING:
    from mirofish_contracts.drivers.browser.tab import Tab

# The class names are the same in every language of the UI.
_DEFAULTS = {
    "question": "textarea, input[type=text], input:not([type]), [role=textbox]",
    "agent-menu": ".agent-pill",
    "agent": ".dropdown-item",
    "survey": ".survey-pill",
    "survey-agent": ".agent-checkbox",
}


def locator(session: Session, name: str) -> str:
    """The user's selector, or else ours. Empty where the suite goes by effect."""
    named: dict[str, str] = dict(session.stack.settings.browser.locators.items())
    return named.get(name) or _DEFAULTS.get(name, "")


def submit(session: Session, tab: "Tab", text: str) -> None:
    """Types into the text box. Presses what that enabled, or else Enter."""
    box = locator(session, "question")
    tab.until(
        lambda: tab.shows(box), "the page shows no text box", "Name it in browser.locators.question"
    )
    before, writes = set(tab.controls()), len(tab.writes)
    tab.fill(box, text)
    tab.settle()
    selector = locator(session, "send")
    enabled = [name for name in tab.controls(selector) if selector or name not in before]
    if enabled:
        tab.press(enabled[0])
    else:
        tab.hit_enter(box)
    if not tab.comes_true(lambda: len(tab.writes) > writes, session.timing.quiet):
        raise Trouble("the form sent nothing", "Name its button in browser.locators.send")
