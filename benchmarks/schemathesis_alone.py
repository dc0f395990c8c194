"""What the Schemathesis CLI finds on its own, given our schema and a working provider.

python benchmarks/schemathesis_alone.py PATH/TO/CHECKOUT --seconds 60
"""

import argparse
import base64
import contextlib
import json
import math
import os
import re
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import schemathesis

from mirofish_contracts.core.errors import InputError, SetupError
from mirofish_contracts.core.settings import Settings
from mirofish_contracts.core.waiting import until
from mirofish_contracts.drivers.openapi.overlay import load_api
from mirofish_contracts.engine import suite
from mirofish_contracts.llm.server import ProviderServer
from mirofish_contracts.stack.launcher import LaunchedStack
from mirofish_contracts.stores import scripted_model

SCHEMA = suite.ROOT / "contracts/openapi.yaml"
HOOKS = f"import schemathesis, {Path(__file__).stem} as ours\nschemathesis.hook(ours.before_call)\n"
# The smallest chunk and the largest overlap and thread count that cannot hang a stack.
BOUNDS = {
    "chunk_size": (400, math.inf),
    "chunk_overlap": (-math.inf, 50),
    "parallel_profile_count": (-math.inf, 5),
}

Node = dict[str, Any]


def causes_found(settings: Settings, seconds: float) -> dict[str, list[str]]:
    """Each cause that the CLI finds in that time, with the operations where it shows.

    The CLI runs every phase and every check with one worker, and goes on after a failure.
    Starting the stack does not count against its time. Causes are cut as finely as our own ids:

    - a server error, by what was sent: a malformed body, a bad field, or a valid request;
    - wrong input that was accepted, by where it was: the query, the path, a field, or the body;
    - an answer of the wrong shape, by the part of the schema that it breaks;
    - any other failure by its kind, even where the suite would not call it a defect.
    """
    if settings.stack_url:
        raise InputError("The Schemathesis CLI deletes what it finds. Name a checkout, not a URL.")
    with contextlib.ExitStack() as cleanup:
        provider = ProviderServer(scripted_model(settings))
        cleanup.callback(provider.stop)
        stack = LaunchedStack(settings, provider.url)
        cleanup.callback(stack.close)
        with _run_cli(stack, seconds).open(encoding="utf-8") as events:
            return causes_in(map(json.loads, events))


def _run_cli(stack: LaunchedStack, seconds: float) -> Path:
    """The file of the run's events."""
    folder = stack.workspace.folder / "schemathesis"
    folder.mkdir()
    document = load_api(SCHEMA, stack.settings.openapi_overlay).document
    (folder / "openapi.json").write_text(json.dumps(document), encoding="utf-8")
    (folder / "hooks.py").write_text(HOOKS, encoding="utf-8")
    options = {
        "--url": stack.url,
        "--max-time": math.ceil(seconds),
        "--checks": "all",
        "--seed": stack.settings.seed or 0,
        "--request-timeout": stack.settings.timing.request,
        "--max-redirects": 0,
        "--generation-database": "none",
        "--report-ndjson-path": "events.ndjson",
    }
    command = [sys.executable, "-m", "schemathesis.cli", "run", "openapi.json"]
    command += ["--continue-on-failure", *(f"{name}={value}" for name, value in options.items())]
    command += [f"--header={name}:{value}" for name, value in stack.headers.items()]
    imports = os.pathsep.join(map(str, (folder, Path(__file__).resolve().parent)))
    cli = stack.workspace.spawn(
        command, cwd=folder, env={"SCHEMATHESIS_HOOKS": "hooks", "PYTHONPATH": imports}
    )
    until(lambda: not cli.alive, seconds + stack.settings.timing.job)
    events = folder / "events.ndjson"
    if cli.process.returncode not in (0, 1) or not events.is_file():
        raise SetupError(f"The Schemathesis CLI did not finish. Its last words:\n{cli.log_tail()}")
    return events


def before_call(context: object, case: schemathesis.Case[Any], kwargs: object) -> None:
    """Stacks put ids in file names, so no value may lead out of the scratch copy, or hang it."""
    body = case.body if isinstance(case.body, dict) else {}
    for values in (case.path_parameters or {}, case.query or {}, body):
        for name, value in list(values.items()):
            if isinstance(value, str) and re.search(r"[/\\]|\.\.", unquote(value)):
                values[name] = re.sub(r"[/\\.%]", "_", value)
            lowest, highest = BOUNDS.get(name, (-math.inf, math.inf))
            if isinstance(value, int | float) and not lowest <= value <= highest:
                del values[name]


def causes_in(events: Iterable[Node]) -> dict[str, list[str]]:
    found = defaultdict(set)
    for event in events:
        for cause, operation in _failures(event.get("ScenarioFinished", {}).get("recorder", {})):
            found[cause].add(operation)
    return {cause: sorted(found[cause]) for cause in sorted(found)}


def _failures(recorder: Node) -> Iterator[tuple[str, str]]:
    for case_id, checks in recorder.get("checks", {}).items():
        case = recorder["cases"][case_id]["value"]
        request = recorder["interactions"][case_id]["request"]
        for check in checks:
            if failure := check.get("failure_info", {}).get("failure"):
                cause = _cause(check["name"], failure, case, request)
                yield f"{check['name']}/{cause}", failure["operation"]


def _cause(check: str, failure: Node, case: Node, request: Node) -> str:
    components = case.get("meta", {}).get("components", {})
    wrong = sorted(place.lower() for place, mode in components.items() if "negative" in str(mode))
    if check == "not_a_server_error":
        if _is_malformed(case, request):
            return "malformed-body"
        return "bad-field" if wrong else "valid-request"
    if check == "negative_data_rejection":
        if _is_malformed(case, request):
            return "body-accepted"
        return "field-accepted" if "body" in wrong or not wrong else f"{wrong[0]}-accepted"
    if broken := re.search(r"Schema at (\S+):", failure.get("message", "")):
        return broken[1]
    return str(failure["type"])


def _is_malformed(case: Node, request: Node) -> bool:
    """Whether an operation that takes an object was sent anything else."""
    content_type = str(request.get("headers", {}).get("Content-Type", ""))
    if "body" not in str(case.get("meta", {}).get("components", {})).lower():
        return False
    if "multipart/" in content_type:
        return not isinstance(case.get("body"), dict)
    try:
        body = json.loads(base64.b64decode(request.get("body", {}).get("$base64", "")))
    except ValueError:
        return True
    return "json" not in content_type or not isinstance(body, dict)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("stack", nargs="?", help="a checkout; default: the reference stack")
    parser.add_argument("--seconds", type=float, default=60)
    arguments = parser.parse_args()
    try:
        causes = causes_found(Settings(stack=arguments.stack), arguments.seconds)
    except (InputError, SetupError) as error:
        parser.exit(2, f"{error}\n")
    for cause, operations in causes.items():
        print(f"{cause}: {len(operations)} operations")
    print(f"{len(causes)} causes")


if __name__ == "__main__":
    main()
