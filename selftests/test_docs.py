"""The docs agree with the code."""

import re

import pytest

from mirofish_contracts.cli import COMMANDS
from mirofish_contracts.core.contract import help_for
from mirofish_contracts.engine import suite
from mirofish_contracts.pytest_plugin.options import RUN_OPTIONS, STACK_OPTIONS
from scripts.generate_docs import DOCS, contract_reference, extending_page

PAGES = [suite.ROOT / "README.md", suite.ROOT / "CHANGELOG.md", *sorted(DOCS.glob("*.md"))]


def test_the_contract_reference_is_current():
    written = (DOCS / "contracts.md").read_text(encoding="utf-8")
    assert written == contract_reference(), "run scripts/generate_docs.py"
    assert (DOCS / "extending.md").read_text(encoding="utf-8") == extending_page()


def test_every_contract_has_its_help():
    helps = {name: help_for(name) for name in suite.load_contracts()}
    assert [
        name for name, each in helps.items() if not (each.tries and each.why and each.fix)
    ] == []


def test_every_command_and_option_is_in_the_manual():
    manual = (DOCS / "settings.md").read_text(encoding="utf-8")
    names = (*COMMANDS, *STACK_OPTIONS, *RUN_OPTIONS)
    assert [name for name in names if f"`{name}" not in manual] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https:)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [each for each in targets if not (page.parent / each).exists()] == []
