"""Checks, one by one, what a run needs of a stack."""

import contextlib
from collections.abc import Iterator
from typing import Literal, NamedTuple
from urllib.parse import urlsplit

from mirofish_contracts.commands import suggested_settings
from mirofish_contracts.commands.suggested_settings import Proposal
from mirofish_contracts.core.errors import SetupError
from mirofish_contracts.core.redaction import redact
from mirofish_contracts.core.settings import Settings
from mirofish_contracts.core.text import line
from mirofish_contracts.core.waiting import until
from mirofish_contracts.drivers.browser import frontend
from mirofish_contracts.engine.executor import Executor
from mirofish_contracts.engine.happy_path import HappyPath
from mirofish_contracts.pytest_plugin.preflight import prove_running_stack
from mirofish_contracts.stack import environment
from mirofish_contracts.stack.checkout import Checkout, find_checkout
from mirofish_contracts.stack.needs import needs_of
from mirofish_contracts.stack.services import tokenizer
from mirofish_contracts.stack.source import Source
from mirofish_contracts.stack.workspace import Workspace
from mirofish_contracts.stores.neo4j import server


class Check(NamedTuple):
    outcome: Literal["ok", "note", "missing"]
    subject: str
    detail: str
    proposal: Proposal | None = None


def examine(settings: Settings) -> Iterator[Check]:
    if settings.stack_url:
        try:
            prove_running_stack(settings)
        except SetupError as error:
            yield Check("missing", "provider", str(error))
            return
        yield Check("ok", "provider", "the stack is using the scripted provider")
    elif settings.stack:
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
    with contextlib.closing(Executor(settings)) as executor:
        happy_path = HappyPath(executor)
        checks = []
        for check in _happy_path(executor, happy_path):
            checks.append(check)
            yield check
    source = Source(find_checkout(settings)) if settings.stack_kind == "checkout" else None
    log = "\n".join(each.detail for each in checks if each[:2] == ("missing", "backend"))
    for each in (
        *suggested_settings.variables(log.partition("its log:")[2], source),
        *(() if settings.login else suggested_settings.way_in(happy_path.histories, source)),
        *suggested_settings.stage_rules(happy_path.histories),
    ):
        yield Check("note", "setting", each.why, each)


def show(check: Check) -> None:
    first, *rest = redact(check.detail).splitlines() or [""]
    print(f"{check.outcome:<8}{check.subject:<16}{line(first)}")
    for each in (*rest, *(check.proposal.toml.splitlines() if check.proposal else ())):
        print(f"{'':<24}{line(each)}".rstrip())


def _installation(checkout: Checkout, settings: Settings, workspace: Workspace) -> Iterator[Check]:
    needs = needs_of(checkout, "")
    if needs.oasis:
        yield _runner_imports(checkout, settings, workspace)
        found = tokenizer.find_vocabularies(checkout.python, settings.launch.env)
        for path in found.values():
            yield Check("ok", "tokenizer file", str(path))
        for note in tokenizer.stand_in_notes(found):
            yield Check("note", "tokenizer file", note)
    if settings.neo4j:
        address = urlsplit(settings.neo4j.uri)
        if server.is_listening(address.hostname or "", address.port or 7687):
            yield Check("ok", "database", settings.neo4j.uri)
        else:
            remedy = "Start it, or remove [neo4j] from the settings to use the embedded one."
            yield Check("missing", "database", f"Nothing listens at {settings.neo4j.uri}. {remedy}")
    elif needs.bolt:
        try:
            server.start_database(workspace, settings.timing.start)
            yield Check("ok", "database", "embedded ArcadeDB starts")
        except SetupError as error:
            yield Check("missing", "database", str(error))


def _runner_imports(checkout: Checkout, settings: Settings, workspace: Workspace) -> Check:
    """The backend starts without these, since only the runner imports them."""
    env = environment.python_settings(checkout.python) | {"HF_HUB_OFFLINE": "1"}
    child = workspace.spawn([checkout.python, "-c", "import oasis, camel.agents"], env=env)
    until(lambda: not child.alive, settings.timing.runner_load)
    if child.process.poll() == 0:
        return Check("ok", "runner imports", "oasis and camel load")
    log = child.log_tail(6)
    remedy = "Install the stack's dependencies into that interpreter, from its lock file."
    if "mcp" in log:
        remedy = "camel-ai needs mcp 1.x: install the version in the stack's lock file."
    return Check("missing", "runner imports", f"`import oasis` failed. {remedy}\n{log}")


def _happy_path(executor: Executor, happy_path: HappyPath) -> Iterator[Check]:
    try:
        stack = executor.shared_stack()
        yield Check("ok", "backend", "it answers")
        for milestone in ("prepare", "run", "report"):
            if obstacle := happy_path.obstacle(milestone):
                yield Check("missing", milestone, obstacle)
                break
            yield Check("ok", milestone, "the happy path gets this far")
    except SetupError as error:
        yield Check("missing", "backend", str(error))
        return
    if lack := frontend.missing(stack):
        yield Check("note", "browser", f"The ui contracts will be skipped: {lack}")
    else:
        yield Check("ok", "browser", "the ui contracts can run")
