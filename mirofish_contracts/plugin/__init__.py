"""The pytest plugin. It adds the options everywhere, and acts only where `activate` is called."""

import os
import sys
from collections.abc import Generator

import pytest

from mirofish_contracts.plugin.options import (
    RUN_OPTIONS,
    STACK_OPTIONS,
    add_options,
    with_values_joined,
)


def pytest_addoption(parser: pytest.Parser) -> None:
    add_options(parser.getgroup("mirofish-contracts").addoption, STACK_OPTIONS | RUN_OPTIONS)


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> Generator[None, None, None]:
    # By now pytest has taken the path in `--stack PATH` for a test path, and has chosen its root
    # and settings by it. Only starting again undoes that.
    given = list(early_config.invocation_params.args)
    joined = with_values_joined(given)
    if joined != given and given == sys.argv[1:] and sys.orig_argv[-len(given) :] == given:
        os.execv(sys.executable, [sys.executable, *sys.orig_argv[1 : -len(given)], *joined])
    return (yield)


def activate(config: pytest.Config) -> None:
    """Turns this pytest run into a run of the suite."""
    from mirofish_contracts.plugin.start import start

    start(config)
