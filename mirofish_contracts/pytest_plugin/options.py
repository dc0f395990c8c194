"""The command-line options, shared by pytest and the commands, and their effect on the settings."""

import argparse
import os
import re
import shlex
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from mirofish_contracts.core.errors import InputError
from mirofish_contracts.core.redaction import redact
from mirofish_contracts.core.secrets import register_secrets
from mirofish_contracts.core.settings import Settings
from mirofish_contracts.core.settings_file import load_settings

STACK_OPTIONS: dict[str, dict[str, Any]] = {
    "--stack": {
        "metavar": "PATH|URL",
        "help": "an installed checkout to start, or a running stack (default: the reference stack)",
    },
    "--stack-python": {
        "metavar": "PATH",
        "help": "the stack's own interpreter (default: the checkout's .venv)",
    },
    "--stack-env": {
        "metavar": "KEY=VALUE",
        "action": "append",
        "help": "extra environment for the stack, or KEY alone to pass yours on; repeatable",
    },
    "--defect": {
        "metavar": "NAME",
        "action": "append",
        "help": "switch on a defect of the reference stack; repeatable",
    },
    "--cold": {"action": "store_true", "help": "start every runner afresh, with no fork server"},
    "--provider": {
        "metavar": "HOST:PORT",
        "help": "with a URL: where `mirofish-contracts provider` listens",
    },
    "--allow-remote": {"action": "store_true", "help": "accept an address that is not loopback"},
    "--settings": {"metavar": "FILE", "help": "default: mirofish-contracts.toml, if there is one"},
}
RUN_OPTIONS: dict[str, dict[str, Any]] = {
    "--contract": {
        "metavar": "GLOB",
        "action": "append",
        "help": "only these contract ids; repeatable",
    },
    "--profile": {
        "metavar": "gate|nightly",
        "help": "gate (default) is seeded and short; nightly explores",
    },
    "--seed": {"metavar": "N", "help": "reproduce a run"},
    "--budget": {"metavar": "30m", "help": "bound the run's time"},
    "--baseline": {"metavar": "FILE", "help": "known violations"},
    "--diff-base": {
        "metavar": "REF",
        "help": "the commit before the change: flag edited gate files and untested lines",
    },
    "--changed": {
        "metavar": "REF",
        "nargs": "?",
        "const": "",
        "help": "only what the change since REF can affect (default: since the last whole gate)",
    },
    "--base": {"metavar": "DIR", "help": "an earlier run's reports: list how behaviour differs"},
    "--coverage": {"action": "store_true", "help": "measure which of the stack's lines run"},
    "--report-dir": {"metavar": "DIR", "help": "default: reports/"},
    "--shard": {"metavar": "1/3", "help": "run this share of the properties"},
    "--no-pinned": {"action": "store_true", "help": "leave out the suite's pinned examples"},
    "--scale": {"metavar": "N", "help": "generate N times as many examples"},
}
_PATHS = ("stack_python", "baseline", "report_dir")


def add_options(add: Callable[..., object], options: dict[str, dict[str, Any]]) -> None:
    for flag, details in options.items():
        add(flag, **details)


def with_values_joined(arguments: Sequence[str]) -> list[str]:
    """Rewrites `--stack PATH` as `--stack=PATH`, which pytest cannot take for a test path."""
    options = STACK_OPTIONS | RUN_OPTIONS
    joined: list[str] = []
    for argument in arguments:
        option = options.get(joined[-1], {}) if joined else {}
        if "metavar" in option and not argument.startswith("-" if "nargs" in option else "--"):
            joined[-1] += f"={argument}"
        else:
            joined.append(argument)
    return joined


def settings_from(args: argparse.Namespace) -> Settings:
    """The settings file, overridden by the options that were given."""
    given = {name: value for name, value in vars(args).items() if value not in (None, False)}
    settings = load_settings(
        Path(os.path.expanduser(given["settings"])) if "settings" in given else None
    )
    changes: dict[str, Any] = {
        name: given[name]
        for name in ("stack", "provider", "allow_remote", "cold", "coverage", "budget")
        if name in given
    }
    changes |= {name: Path(os.path.expanduser(given[name])) for name in _PATHS if name in given}
    if changes.get("stack") == "":
        raise InputError("--stack is empty. Name a checkout or a URL, or drop the option.")
    if "defect" in given:
        changes["defects"] = tuple(given["defect"])
    if "contract" in given:
        changes["contracts"] = tuple(given["contract"])
    if "seed" in given:
        changes["seed"] = whole_number("--seed", given["seed"])
    if "profile" in given:
        if given["profile"] not in ("gate", "nightly"):
            raise InputError(f"--profile is {given['profile']!r}. Choose gate or nightly.")
        changes["profile"] = given["profile"]
    env = settings.launch.env | _pairs(given.get("stack_env", ()))
    changes["launch"] = settings.launch.model_copy(update={"env": env})
    settings = settings.model_copy(update=changes)
    register_secrets(settings)
    return settings


def whole_number(flag: str, text: str) -> int:
    try:
        return int(text)
    except ValueError:
        raise InputError(f"{flag} is {text!r}. Give a whole number.") from None


def stack_arguments(args: argparse.Namespace) -> str:
    """The options that select the same stack again, for a shell. They hold no secret."""
    words = []
    for flag in STACK_OPTIONS:
        value = getattr(args, flag[2:].replace("-", "_"), None)
        for each in value if isinstance(value, list) else [value] if value else []:
            if each is True:
                words.append(flag)
            elif flag == "--stack-env" and redact(each) != each:
                words.append(f"{flag}={each.partition('=')[0]}")
            else:
                # A path may look like a key, so only an address is redacted.
                words.append(f"{flag}={redact(each) if '://' in each else each}")
    return shlex.join(words)


def _pairs(texts: Iterable[str]) -> dict[str, str]:
    """Parses KEY=VALUE texts. A bare KEY takes its value from our own environment."""
    pairs = {}
    for text in texts:
        name, equals, value = text.partition("=")
        if not name or not (equals or name in os.environ):
            # Anything else may be a secret.
            shown = f" {text}" if re.fullmatch(r"[A-Z_]+\d?", text) else ""
            raise InputError(
                f"--stack-env{shown} has no value. Write it as KEY=VALUE, or export KEY."
            )
        pairs[name] = value if equals else os.environ[name]
    return pairs
