"""Sets a pytest process up as the run's controller, as a worker, or as both."""

import gc
from pathlib import Path

import pytest

from mirofish_contracts.core.errors import SuiteError, describe
from mirofish_contracts.core.plan import Plan
from mirofish_contracts.core.secrets import register_secrets
from mirofish_contracts.engine import suite
from mirofish_contracts.pytest_plugin.addopts import check_addopts
from mirofish_contracts.pytest_plugin.controller import WORKER_INPUT, Controller, refuse
from mirofish_contracts.pytest_plugin.shared_folder import SharedFolder
from mirofish_contracts.pytest_plugin.worker import Worker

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
    # Histories are millions of objects with no cycles, which the default would keep scanning.
    gc.set_threshold(50_000, 50, 100)
    if inherited := getattr(config, "workerinput", {}).get(WORKER_INPUT):
        plan = Plan.model_validate_json(inherited["plan"])
        register_secrets(plan.settings)
        suite.load_contracts(plan.settings.extensions)
        shared = SharedFolder(Path(inherited["shared"]), plan.deadline)
    else:
        try:
            controller = Controller(config)
        except (SuiteError, OSError) as error:
            refuse(config, describe(error))
        config.pluginmanager.register(controller, CONTROLLER)
        if controller.changed:
            # A few scenarios end sooner in this process than workers would start.
            config.option.dist, config.option.tx = "no", []
            config.option.verbose = -2  # pytest would say that no tests ran.
            config.pluginmanager.register(controller.changed, "mirofish-changed")
            return
        plan, shared = controller.plan, controller.shared
    config.pluginmanager.register(Worker(config, plan, shared), "mirofish-worker")
