"""`mirofish-contracts init`"""

import argparse
import contextlib
import json
import os
import re
import subprocess
import sys
from pathlib import Path

from mirofish_contracts.commands.doctor import diagnose
from mirofish_contracts.core.errors import InputError
from mirofish_contracts.core.files import write_atomically
from mirofish_contracts.core.settings import FILE_NAME, FORMAT, Settings
from mirofish_contracts.core.settings_file import load_settings
from mirofish_contracts.core.text import line
from mirofish_contracts.pytest_plugin.plan import make_plan
from mirofish_contracts.reporting import baseline
from mirofish_contracts.reporting.folder import ReportFolder
from mirofish_contracts.reporting.reader import load_report
from mirofish_contracts.stack.checkout import find_checkout, git
from mirofish_contracts.tools.workflow import template
from mirofish_contracts.tools.workflow.install_steps import install_steps, with_venv
from mirofish_contracts.tools.workflow.origin import installed_action

_OWN_REPORT_DIR = "mirofish-reports"
# Each setting may let the happy path get far enough to show the next that is missing.
_ATTEMPTS = 4


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("path", nargs="?", type=Path, metavar="PATH", help="the fork's checkout (default: .)")
    add("--stack", type=Path, metavar="PATH", help="the same as PATH")
    add("--stack-python", type=Path, metavar="PATH", help="its interpreter, if not in its .venv")
    add("--contract", action="append", metavar="GLOB", help="gate on these ids only; repeatable")
    add("--action", metavar="OWNER/REPO@REF", help="for the workflow (default: the suite's origin)")
    add(
        "--install",
        action="append",
        metavar="COMMAND",
        help="for the workflow (default: as your other workflows install); repeatable",
    )
    add("-n", default="auto", metavar="N|auto", help="workers for the first run (default: auto)")


def run(args: argparse.Namespace) -> int:
    if args.action and not re.fullmatch(r"[\w.-]+/[\w./-]+@[\w./-]+", args.action):
        raise InputError(f"--action is {args.action!r}. Write it as OWNER/REPO@REF.")
    if not all(map(str.strip, args.install or ())):
        raise InputError("--install is empty. Give the command that installs your dependencies.")
    root = Path(os.path.expanduser(args.stack or args.path or ".")).resolve()
    keys = {"format": FORMAT, "stack": ".", "contracts": args.contract}
    if ReportFolder(root / Settings().report_dir).is_shared():
        keys["report_dir"] = _OWN_REPORT_DIR
    if args.stack_python:
        keys["stack_python"] = os.path.relpath(args.stack_python.absolute(), root)
    if not (root / FILE_NAME).exists():
        # A mistake in the options must leave no file behind.
        asked = Settings(
            stack=str(root), stack_python=args.stack_python, contracts=args.contract or ()
        )
        find_checkout(make_plan(asked).settings)
    with contextlib.chdir(root):
        return _set_up({name: value for name, value in keys.items() if value}, args)


def _set_up(keys: dict[str, object], args: argparse.Namespace) -> int:
    """Writes the settings, the ignore lines, the workflow and the baseline. Replaces no file."""
    file, tables = Path(FILE_NAME), list[str]()
    is_new = not file.exists()

    def save() -> None:
        lines = (f"{key} = {json.dumps(each, ensure_ascii=False)}" for key, each in keys.items())
        write_atomically(file, "\n\n".join(["\n".join(lines), *tables]) + "\n")

    if is_new:
        save()
    _announce(file, is_new)
    for _ in range(_ATTEMPTS):
        saved = load_settings(None)
        settings = make_plan(saved.model_copy(update={"stack": saved.stack or "."})).settings
        checks = diagnose(settings)
        suggestions = [each.suggestion for each in checks if each.suggestion]
        usable = [each.toml for each in suggestions if each.is_complete]
        if not (is_new and (new := [each for each in usable if each not in tables])):
            break
        tables += new
        save()
        print(f"Added that to {file}. Checking again.")
    if any(check.outcome == "missing" for check in checks):
        print("Fix what is missing, and run init again.")
        return 2
    _extend_gitignore(settings)
    known = settings.baseline or Path(baseline.FILE_NAME)
    _write_workflow(known, args)
    status = 0
    if known.exists():
        _announce(known, False)
    else:
        status = _record_baseline(known, settings, args.n)
    if known.exists():
        options = "" if saved.stack else " --stack ."
        if is_new:
            keys["baseline"] = str(known)
            save()
        elif not settings.baseline:
            options += f" --baseline {known}"
        print(line(f"Commit these files. The gate is: mirofish-contracts run -n auto{options}"))
    return status


def _extend_gitignore(settings: Settings) -> None:
    file = Path(".gitignore")
    there = file.read_bytes() if file.exists() else b""
    folders = [settings.example_database.parts[0]]
    if not ReportFolder(settings.report_dir).is_shared():
        folders.insert(0, settings.report_dir.as_posix())
    listed = {each.strip().strip(b"/") for each in there.splitlines()}
    if new := [each for each in map(os.fsencode, folders) if each not in listed]:
        ending = b"\r\n" if b"\r\n" in there else b"\n"
        with file.open("ab") as ignored:
            if there and not there.endswith(b"\n"):
                ignored.write(ending)
            ignored.write(b"".join(b"/%s/%s" % (each, ending) for each in new))
    _announce(file, bool(new))


def _write_workflow(known: Path, args: argparse.Namespace) -> None:
    if template.PATH.exists():
        _announce(template.PATH, False)
        return
    action = args.action or installed_action()
    given = [{"name": "Install the stack", "run": each} for each in args.install or ()]
    install = with_venv(given) if given else install_steps(template.PATH.parent)
    default = git(Path(), "symbolic-ref", "--short", "refs/remotes/origin/HEAD") or ""
    branch = default.strip().partition("/")[2] or git(Path(), "branch", "--show-current") or ""
    text = template.workflow(
        action=action, install=install, known=known, branch=branch.strip() or "main"
    )
    write_atomically(template.PATH, text)
    _announce(template.PATH, True)
    if install and not given:
        print("  Its install steps come from your other workflows.")
    for problem in template.problems_of(action, install):
        print(f"  Its job will fail. {problem}")


def _record_baseline(known: Path, settings: Settings, workers: str) -> int:
    """Runs the gate, and records what it finds as known."""
    with ReportFolder(settings.report_dir).claimed(checkout=settings.stack) as folder:
        # The baseline must not come from an earlier report.
        folder.set_aside_reports()
    print("Running the gate for the baseline. On a real stack this takes several minutes.")
    recorded = baseline.Baseline(known)
    if settings.baseline:
        recorded.save()
    command = [sys.executable, "-m", "mirofish_contracts", "run", f"-n{workers}"]
    try:
        subprocess.run([*command, f"--stack={settings.stack}"], check=False)
    finally:
        known.unlink(missing_ok=True)
    report = load_report(settings.report_dir)
    if report.interrupted or not report.judged:
        print("The run did not finish, so no baseline was written. Run init again.")
        return 2
    recorded.record(report, reason="present before the gate")
    recorded.save()
    _announce(known, True)
    recorded.apply(report)
    return report.exit_status()


def _announce(file: Path, written: bool) -> None:
    print(line(f"{'Wrote' if written else 'Kept'} {file}"))
