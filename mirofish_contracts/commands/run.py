"""`mirofish-contracts run`"""

import argparse
import os.path
import re
from itertools import pairwise
from pathlib import Path

import pytest

from mirofish_contracts.core.errors import InputError
from mirofish_contracts.engine import suite
from mirofish_contracts.pytest_plugin import options
from mirofish_contracts.pytest_plugin.addopts import check_addopts
from mirofish_contracts.pytest_plugin.failed_start import NOT_BEGUN
from mirofish_contracts.pytest_plugin.start import CONTROLLER

# The options of pytest and xdist whose value may be the name of a folder.
_TAKES_A_VALUE = re.compile(r"-[kmnp]|--(basetemp|ignore|deselect|confcutdir|rootdir|dist|tb)")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [PATH|URL] [OPTIONS]"
    options.add_options(parser.add_argument, options.STACK_OPTIONS | options.RUN_OPTIONS)
    parser.add_argument("-n", metavar="N|auto", help="the number of workers (default: none)")


def run(args: argparse.Namespace) -> int:
    root = suite.ROOT
    own = [f"--config-file={root / 'pytest.ini'}", f"--rootdir={root}", str(root / "tests")]
    given = options.with_values_joined(args.pytest_arguments)
    stacks = [each for before, each in pairwise(["", *given]) if _is_stack(before, each)]
    if len(stacks) + bool(args.stack) > 1:
        raise InputError(f"{stacks[-1]} is a second stack. Name one.")
    given = [f"--stack={each}" if each in stacks else each for each in given]
    check_addopts()
    detector = _StartDetector()
    status = pytest.main([*own, *given], plugins=[detector])
    # A refusal by the suite exits with 2, and is recorded already.
    if not detector.has_begun and status not in (0, 2):
        raise InputError(NOT_BEGUN)
    return min(2, int(status))


class _StartDetector:
    """A pytest plugin that notes whether the suite began to run."""

    has_begun = False

    def pytest_sessionstart(self, session: pytest.Session) -> None:
        self.has_begun = session.config.pluginmanager.has_plugin(CONTROLLER)


def _is_stack(before: str, word: str) -> bool:
    """Whether an argument names a stack, and not a folder of tests or an option's value."""
    path = Path(word)
    if word.startswith("-") or _TAKES_A_VALUE.fullmatch(before):
        return False
    if not os.path.isdir(word):
        return "://" in word
    is_checkout = (path / "backend").is_dir() or (path / "run.py").is_file()
    return is_checkout or not any(path.glob("test_*.py"))
