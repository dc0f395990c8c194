"""Keeps pytest's `PYTEST_ADDOPTS` variable from narrowing a run unnoticed."""

import os
import re
import shlex

from mirofish_contracts.core.errors import InputError

# The options with which pytest or the suite leaves checks out, and still exits with 0.
_NARROWING = re.compile(
    r"-[qvsxl]*[kmhV].*|--(co|collect-?only|setup-(only|plan)|fixtures(-per-test)?|funcargs|markers"
    r"|help|version|noconftest|deselect|ignore(-glob)?|changed|contract|shard|no-pinned)(=.*)?"
)


def addopts() -> list[str]:
    try:
        return shlex.split(os.environ.get("PYTEST_ADDOPTS", ""))
    except ValueError as error:
        raise InputError(f"PYTEST_ADDOPTS cannot be read: {error}. Fix it, or unset it.") from None


def check_addopts() -> None:
    """Refuses a narrowing option in the variable, which is often set for other tests."""
    for word in filter(_NARROWING.fullmatch, addopts()):
        raise InputError(
            f"PYTEST_ADDOPTS holds {word}, which would leave checks out. Unset it, and give the "
            "option on the command line if that is meant."
        )
