"""Fills in the pull-request workflow of `docs/examples/` for one fork."""

import json
import re
import textwrap
from pathlib import Path

import yaml

from mirofish_contracts import SUITE_ROOT
from mirofish_contracts.reporting import baseline
from mirofish_contracts.tools.workflow.install_steps import Step

PATH = Path(".github/workflows/mirofish-contracts.yml")
_NO_INSTALL = "This workflow does not install the stack. Delete it, and run init --install COMMAND."
_NO_ACTION = (
    "This workflow does not name the suite. Delete it, and run init --action OWNER/REPO@REF."
)
_INDENT = " " * 6
_ACTION = "OWNER/mirofish-contracts@main"


class _Dumper(yaml.SafeDumper):
    """Writes a script of several lines as a block."""

    def represent_scalar(self, tag: str, value: str, style: str | None = None) -> yaml.ScalarNode:
        return super().represent_scalar(tag, value, "|" if "\n" in value else style)


def problems_of(action: str | None, install: list[Step]) -> list[str]:
    return [text for text, given in ((_NO_INSTALL, install), (_NO_ACTION, action)) if not given]


def workflow(*, action: str | None, install: list[Step], known: Path, branch: str) -> str:
    """Returns the workflow. Without an action or install steps, its job fails and says why."""
    text = (SUITE_ROOT / "docs/examples/pull-request.yml").read_text(encoding="utf-8")
    text = text.partition("\n")[2].replace(baseline.FILE_NAME, json.dumps(str(known)))
    text = text.replace("[main]", json.dumps([branch]))
    text = re.sub(r" *# Name the repository.*\n", "", text)
    if not action:
        # GitHub fetches every action before the first step, and its own error would come first.
        step = re.search(rf"(?m)^ *- uses: {_ACTION}\n(?: +\S.*\n)+", text)
        assert step
        text = text.replace(step[0], re.sub(f"(?m)^{_INDENT}", f"{_INDENT}# ", step[0]))
    problems = problems_of(action, install)
    script = "".join(f'echo "::error::{each}"\n' for each in problems) + "exit 1\n"
    steps = [{"name": "The workflow is incomplete", "run": script}] if problems else []
    written = yaml.dump([*steps, *install], Dumper=_Dumper, sort_keys=False, width=1000)
    text = text.replace(_ACTION, action or _ACTION)
    return re.sub(
        r" *# Your fork's own install.*\n", lambda _: textwrap.indent(written, _INDENT), text
    )
