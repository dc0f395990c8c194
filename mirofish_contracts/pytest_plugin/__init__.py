"""The pytest side: options, one controller that reports, and workers that run properties."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pytest


def add_suite_options(parser: "pytest.Parser") -> None:
    from mirofish_contracts.pytest_plugin.options import RUN_OPTIONS, STACK_OPTIONS, add_options

    add_options(parser.getgroup("mirofish-contracts").addoption, STACK_OPTIONS | RUN_OPTIONS)


def activate(config: "pytest.Config") -> None:
    """Turns this pytest run into a run of the suite."""
    from mirofish_contracts.pytest_plugin.start import start

    start(config)
