"""Sets a pytest process up as the run's controller, as a worker, or as both."""

from pathlib import Path

import pytest

from mirofish_contracts.explore import suite
from mirofish_contracts.model.errors import SuiteError, describe
from mirofish_contracts.model.plan import Plan
from mirofish_contracts.plugin.addopts import check_addopts
from mirofish_contracts.plugin.board import Board
from mirofish_contracts.plugin.controller import WORKER_INPUT, Controller, refuse
from mirofish_contracts.plugin.worker import Worker
from mirofish_contracts.reporting.secrets import register_secrets

CONTROLLER = "mirofish-controller"


def start(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers", "contracts(*ids, seconds): the contracts that a property tests, and its length"
    )
    try:
        check_addopts()
    except SuiteError as error:
        refuse(config, str(error))
    if config.option.help or config.option.markers:
        return
    if inherited := getattr(config, "workerinput", {}).get(WORKER_INPUT):
        plan = Plan.model_validate_json(inherited["plan"])
        register_secrets(plan.settings)
        suite.load_contracts(plan.settings.extensions)
        board = Board(Path(inherited["board"]), plan.deadline)
    else:
        try:
            controller = Controller(config)
        except (SuiteError, OSError) as error:
            refuse(config, describe(error))
        config.pluginmanager.register(controller, CONTROLLER)
        plan, board = controller.plan, controller.board
    config.pluginmanager.register(Worker(config, plan, board), "mirofish-worker")
