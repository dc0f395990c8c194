"""Takes the steps that install a fork's dependencies from its own workflows."""

import contextlib
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from mirofish_contracts.core.errors import InputError
from mirofish_contracts.core.files import read_text
from mirofish_contracts.core.json_values import mapping, rows

Step = dict[str, Any]

_PYTHON = re.compile(
    r"\b(uv sync|(poetry|pdm|pipenv) (install|sync)|npm run setup(:all|:backend)?(?![\w:])"
    r"|pip3? install\b.*(\s-[re]|--requirement|--editable|\s[\"']?\.))"
)
_NODE = re.compile(r"\b((npm|pnpm|yarn|bun)\b[^&;]* (ci|install)\b|npm run setup)")
_PREPARES = re.compile(
    r"\b(pip[3x]? install|venv|apt(-get)? (update|install)|corepack|uv python|install\.sh)\b"
    r"|^\s*(cd|pushd|popd|source|\.|export)\s"
)
_SETS_UP = re.compile(r"[\w.-]+/(setup-[\w-]+|action-setup|install-poetry)@")
_SHELL_LOGIC = re.compile(r"(?m)^\s*(if|for|while|case)\b|<<")
_EXPRESSION = re.compile(r"\$\{\{\s*(matrix|env)\.([\w-]+)\s*\}\}")
_MAKES_A_VENV = {
    "name": "Make the stack's venv",
    "run": 'python3 -m venv .venv\necho "$PWD/.venv/bin" >>"$GITHUB_PATH"\n'
    'echo "VIRTUAL_ENV=$PWD/.venv" >>"$GITHUB_ENV"\n',
}


def install_steps(folder: Path) -> list[Step]:
    """Returns those of the first job that installs the backend, and of one for the frontend."""
    jobs = list(_jobs(folder))
    backend, frontend = (
        next((own for own in jobs if any(kind.search(e.get("run", "")) for e in own)), [])
        for kind in (_PYTHON, _NODE)
    )
    return (
        with_venv(backend + [each for each in frontend if each not in backend]) if backend else []
    )


def with_venv(steps: list[Step]) -> list[Step]:
    """Adds a venv if the steps would install into the runner's own Python."""
    commands = "\n".join(each.get("run", "") for each in steps)
    if not re.search(r"\b(pip3?|poetry|pdm|pipenv) ", commands) or re.search(
        r"venv|uv sync|npm run setup", commands
    ):
        return steps
    first = next(number for number, each in enumerate(steps) if "run" in each)
    later = [e for e in steps[first:] if "uses" in e]
    runs = [e | {"run": e["run"].replace(" --system", "")} for e in steps[first:] if "run" in e]
    return [*steps[:first], *later, _MAKES_A_VENV, *runs]


def _jobs(folder: Path) -> Iterator[list[Step]]:
    for path in sorted(folder.glob("*.y*ml")):
        # A workflow that cannot be read offers no steps.
        with contextlib.suppress(InputError, yaml.YAMLError, RecursionError):
            # Every value stays text, or Python 3.10 would become 3.1.
            text = read_text(path, what="workflow", megabytes=1)
            workflow = mapping(yaml.load(text, yaml.BaseLoader))
            for job in map(mapping, mapping(workflow.get("jobs")).values()):
                steps = (_adapted(step, job, workflow) for step in rows(job.get("steps")))
                if not re.search(r"windows|macos", str(job.get("runs-on"))):
                    yield [each for each in steps if each]


def _adapted(step: Step, job: Step, workflow: Step) -> Step | None:
    """Returns the step's part that installs, made independent of its job."""
    if _SETS_UP.match(str(step.get("uses"))):
        kept: Step = {key: step[key] for key in ("uses", "with") if key in step}
    elif commands := _installing(str(step.get("run", ""))):
        holders = [step, *(mapping(mapping(e.get("defaults")).get("run")) for e in (job, workflow))]
        folder = next((e["working-directory"] for e in holders if "working-directory" in e), None)
        kept = {"run": commands, "working-directory": folder, "env": step.get("env")}
    else:
        return None
    matrix = mapping(mapping(job.get("strategy")).get("matrix"))
    values = {
        "matrix": {k: v[0] for k, v in matrix.items() if isinstance(v, list) and v},
        "env": mapping(workflow.get("env")) | mapping(job.get("env")),
    }
    filled: Step = _filled({key: each for key, each in kept.items() if each}, values)
    # Secrets and other steps' outputs do not exist in the new job.
    return None if "${{" in str(filled) else filled


def _installing(script: str) -> str:
    """Drops the commands that test or build. A script with logic is kept whole, or not at all."""

    def installs(text: str) -> bool:
        return any(each.search(text) for each in (_PYTHON, _NODE, _PREPARES))

    lines = re.sub(r"\s*\\\n\s*", " ", script).splitlines()
    parts = [[each.strip() for each in line.split("&&") if installs(each)] for line in lines]
    moves_only = re.compile(r"(cd|pushd|popd|source|\.|export)\s|\S*venv/bin/(?!pip|python -m pip)")
    if all(moves_only.match(each) for line in parts for each in line):
        return ""
    return script if _SHELL_LOGIC.search(script) else "\n".join(" && ".join(e) for e in parts if e)


def _filled(value: Any, values: dict[str, dict[str, Any]]) -> Any:
    if isinstance(value, dict):
        return {key: _filled(each, values) for key, each in value.items()}
    return _EXPRESSION.sub(lambda found: str(values[found[1]].get(found[2], found[0])), str(value))
