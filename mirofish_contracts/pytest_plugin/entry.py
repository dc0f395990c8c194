"""The pytest entry point. It loads in every project of the venv, and acts only in our suite."""

import os
import sys
from collections.abc import Generator
from pathlib import Path

import pytest

from mirofish_contracts import SUITE_ROOT


def pytest_addoption(pluginmanager: pytest.PytestPluginManager) -> None:
    # pytest has no hook for options that it refuses, but it does clean up after them.
    config = pluginmanager.get_plugin("pytestconfig")
    assert isinstance(config, pytest.Config)
    given = list(config.invocation_params.args)

    def note_usage_error() -> None:
        if isinstance(sys.exception(), pytest.UsageError) and _is_our_suite(given):
            from mirofish_contracts.pytest_plugin.failed_start import NOT_BEGUN, record_refusal

            record_refusal("run", given, NOT_BEGUN)

    config.add_cleanup(note_usage_error)


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> Generator[None, None, None]:
    # By now pytest has taken the path in `--stack PATH` for a test path, and has chosen its root
    # and settings by it. Only starting again undoes that.
    given = list(early_config.invocation_params.args)
    if given and given == sys.argv[1:] == sys.orig_argv[-len(given) :] and _is_our_suite(given):
        from mirofish_contracts.pytest_plugin.options import with_values_joined

        if (joined := with_values_joined(given)) != given:
            os.execv(sys.executable, [sys.executable, *sys.orig_argv[1 : -len(given)], *joined])
    return (yield)


def _is_our_suite(arguments: list[str]) -> bool:
    root = SUITE_ROOT.resolve()
    paths = (Path(os.path.realpath(each.partition("::")[0])) for each in (".", *arguments))
    return any(path == root or path.is_relative_to(root / "tests") for path in paths)
