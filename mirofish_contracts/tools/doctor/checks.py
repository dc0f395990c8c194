"""Checks, one by one, what a run needs of a stack."""

import contextlib
from collections.abc import Iterator
from typing import Literal, NamedTuple

from mirofish_contracts import stores
from mirofish_contracts.core.errors import SetupError
from mirofish_contracts.core.settings import Settings
from mirofish_contracts.core.waiting import until
from mirofish_contracts.drivers.admission import WAITED
from mirofish_contracts.drivers.browser import frontend
from mirofish_contracts.engine.executor import Executor
from mirofish_contracts.engine.happy_path import HappyPath
from mirofish_contracts.stack import environment
from mirofish_contracts.stack.checkout import Checkout, find_checkout
from mirofish_contracts.stack.oasis_package import Oasis, find_oasis
from mirofish_contracts.stack.services import local_models, tokenizer
from mirofish_contracts.stack.source import Source
from mirofish_contracts.stack.workspace import Workspace
from mirofish_contracts.stores.base import StoreServers
from mirofish_contracts.tools.doctor import suggestions


class Check(NamedTuple):
    outcome: Literal["ok", "note", "missing"]
    subject: str
    detail: str
    suggestion: suggestions.Suggestion | None = None


def check_stack(settings: Settings) -> Iterator[Check]:
    """Checks the installation, then the happy path, and then suggests settings."""
    source = None
    if settings.stack_kind == "checkout":
        try:
            checkout = find_checkout(settings)
        except SetupError as error:
            yield Check("missing", "checkout", str(error))
            return
        yield Check("ok", "checkout", str(checkout.path))
        yield Check("ok", "interpreter", str(checkout.python))
        with contextlib.closing(Workspace()) as workspace:
            workspace.allow_services(settings)
            yield from _installation(checkout, settings, workspace)
        source = Source(checkout)
    with contextlib.closing(Executor(settings)) as executor:
        happy_path, suggested = HappyPath(executor), list[suggestions.Suggestion]()
        try:
            yield from _happy_path(executor, happy_path)
        except SetupError as error:
            yield Check("missing", "backend", str(error))
            suggested += suggestions.variables(str(error).partition("its log:")[2], source)
        waits = (each for each in sorted(executor.notes) if each.startswith(WAITED))
        yield from (Check("note", "rate limit", each) for each in waits)
    if not (settings.login or settings.headers):
        suggested += suggestions.login(happy_path.histories, source)
    suggested += suggestions.stage_rules(happy_path.histories)
    yield from (Check("note", "setting", each.why, each) for each in suggested)


def _installation(checkout: Checkout, settings: Settings, workspace: Workspace) -> Iterator[Check]:
    source = Source(checkout)
    if oasis := find_oasis(source):
        yield _runner_imports(checkout, oasis, settings, workspace)
        found = tokenizer.find_vocabularies(checkout.python, settings.launch.env)
        for path in found.values():
            yield Check("ok", "tokenizer file", str(path))
        for note in tokenizer.stand_in_notes(found):
            yield Check("note", "tokenizer file", note)
    for store in stores.used_by(source, settings):
        try:
            if status := store.check(settings, StoreServers(workspace, settings.timing.start)):
                yield Check("ok", "database", status)
        except SetupError as error:
            yield Check("missing", "database", str(error))


def _runner_imports(
    checkout: Checkout, oasis: Oasis, settings: Settings, workspace: Workspace
) -> Check:
    """Checks the libraries that only the runner imports, and that the backend starts without."""
    env = environment.python_settings(checkout.python) | {"HF_HUB_OFFLINE": "1"}
    folder = None
    if oasis.folder:
        # From a copy, since OASIS opens log files as it is imported.
        checkout.copy_to(workspace.folder / "stack")
        folder = workspace.folder / "stack" / oasis.folder.parent
    statement = f"import {oasis.name}, camel.agents"
    child = workspace.spawn([checkout.python, "-c", statement], cwd=folder, env=env)
    until(lambda: not child.alive, settings.timing.runner_load)
    if child.process.poll() == 0:
        return Check("ok", "runner imports", f"{oasis.name} and camel load")
    log = child.log_tail(6)
    advice = "Install the stack's dependencies into that interpreter, from its lock file."
    if "mcp" in log:
        advice = "camel-ai needs mcp 1.x: install the version in the stack's lock file."
    return Check("missing", "runner imports", f"`{statement}` failed. {advice}\n{log}")


def _happy_path(executor: Executor, happy_path: HappyPath) -> Iterator[Check]:
    stack = executor.shared_stack()
    yield Check("ok", "backend", "it answers")
    for phase in ("prepare", "run", "report"):
        if obstacle := happy_path.obstacle(phase):
            yield Check("missing", phase, obstacle)
            if "huggingface.co" in obstacle and stack.owned:
                yield Check("note", "model", local_models.ADVICE)
            break
        yield Check("ok", phase, "the happy path gets this far")
    if reason := frontend.missing(stack):
        yield Check("note", "browser", f"The ui contracts will be skipped: {reason}")
    else:
        yield Check("ok", "browser", "the ui contracts can run")
