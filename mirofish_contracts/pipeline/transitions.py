"""The states of a run."""

from mirofish_contracts.core.history import Act, History
from mirofish_contracts.pipeline import routes


def run_state(history: History, act: Act) -> str:
    """The run's status when the act last read it."""
    return history.state(act.last(routes.RUN_STATUS))
