"""`mirofish-contracts estimate`: tells what a request would cost before it is run."""

import argparse
import math
import os
import re
import shlex
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import httpx

from mirofish_contracts.commands.options import add_report_dir
from mirofish_contracts.core.errors import InputError
from mirofish_contracts.core.files import MEGABYTE, write_atomically
from mirofish_contracts.core.redaction import redact, register
from mirofish_contracts.core.results import StackInfo
from mirofish_contracts.core.scenario import Document
from mirofish_contracts.core.script import PREPARE_STAGES, Script
from mirofish_contracts.core.settings import Settings
from mirofish_contracts.core.steps import Start
from mirofish_contracts.core.text import line, printable
from mirofish_contracts.engine.run_report import Run, publish
from mirofish_contracts.pytest_plugin.options import (
    STACK_OPTIONS,
    add_options,
    settings_from,
    stack_arguments,
)
from mirofish_contracts.pytest_plugin.plan import is_loopback, make_plan
from mirofish_contracts.pytest_plugin.preflight import identify_stack
from mirofish_contracts.reporting import estimates
from mirofish_contracts.reporting.folder import ReportFolder, default_folder
from mirofish_contracts.reporting.ownership import ESTIMATE_FILE
from mirofish_contracts.tools.estimate.planner import Planner
from mirofish_contracts.tools.estimate.prepared import read_prepared
from mirofish_contracts.tools.estimate.projection import Billing, Prices
from mirofish_contracts.tools.estimate.relay import Endpoint
from mirofish_contracts.tools.estimate.report import Results, report_of
from mirofish_contracts.tools.past_runs.discovery import require_outside

# MiroFish's own limit for an upload, in megabytes.
_LARGEST_DOCUMENT = 50
_NOT_FOR_A_FOLDER = ("document", "request", "samples", "agents", "script", "model_url", "model")


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("folder", type=Path, nargs="?", metavar="DIR", help="a prepared simulation to read instead")
    add("--document", type=Path, action="append", metavar="FILE", help="file to upload; repeatable")
    add("--request", action="append", metavar="TEXT", help="what to predict; repeatable")
    add("--samples", type=_count, metavar="N", help="plan each request N times (default: 1)")
    add("--model-url", metavar="URL", help="an OpenAI-compatible API (default: the script)")
    add("--model", metavar="NAME", help="the model to ask there")
    add("--api-key-env", metavar="NAME", help="the environment variable that holds its key")
    add(
        "--max-calls", type=_count, default=200, metavar="N", help="model call limit (default: 200)"
    )
    add(
        "--script",
        action="append",
        choices=("ontology", "extraction", *PREPARE_STAGES),
        metavar="STAGE",
        help="answer this stage from the script, not the model: %(choices)s; repeatable",
    )
    add("--agents", type=_count, metavar="N", help="agents in a scripted extraction (default: 3)")
    add("--price-in", type=_price, metavar="PRICE", help="price of a million input tokens")
    add("--price-out", type=_price, metavar="PRICE", help="price of a million output tokens")
    add(
        "--price-cached",
        type=_price,
        metavar="PRICE",
        help="price of a million cached input tokens (default: --price-in)",
    )
    add(
        "--cache-hits",
        type=_share,
        metavar="SHARE",
        help="cached share of the input, as 83%% (default: what repeats the previous request)",
    )
    add("--window", type=_count, metavar="TOKENS", help="overrides limits.context_window")
    add("--max-rounds", type=_count, metavar="N", help="the cap that you would start the run with")
    add("--platform", choices=("parallel", "twitter", "reddit"), default="parallel")
    for_a_url = ("--provider", "--allow-remote", "--cold")
    add_options(add, {flag: each for flag, each in STACK_OPTIONS.items() if flag not in for_a_url})
    add_report_dir(parser)


def run(args: argparse.Namespace) -> int:
    billing = _billing(args)
    start = Start(max_rounds=args.max_rounds, platform=args.platform, trusted=True)
    settings, command = _settings(args), stack_arguments(args)
    collect: Callable[[Results], None]
    if args.folder:
        stack = _stored_stack(args, settings)
        collect = partial(read_prepared, args.folder, start, settings)
        command = f"mirofish-contracts estimate {shlex.quote(str(args.folder))} {command}".strip()
    else:
        say = partial(_print_progress, time.monotonic())
        collect = partial(_planner(args, settings, start).run, settings, say=say)
        stack = identify_stack(settings)
    folder = ReportFolder(settings.report_dir, also=[ESTIMATE_FILE])
    with folder.claimed(checkout=settings.stack):
        folder.set_aside_reports()
        report = report_of(collect, stack, settings, billing)
        folder.set_aside_histories()
        stored = Run(heading=report, contracts=[], command=command)
        report = publish(stored, report, folder.path, None)
        write_atomically(folder.path / ESTIMATE_FILE, estimates.page(report))
        folder.discard_previous(report)
    print(*estimates.summary_lines(report, folder.path / ESTIMATE_FILE), sep="\n")
    return report.exit_status()


def _print_progress(began: float, text: str) -> None:
    progress = f"[{time.monotonic() - began:4.0f} s] {redact(text)}"
    # One write, because several threads report.
    sys.stderr.write(f"{line(progress, limit=160)}\n")


def _billing(args: argparse.Namespace) -> Billing:
    prices = Prices(args.price_in, args.price_out, args.price_cached)
    if all(each is None for each in prices):
        return Billing(None, args.cache_hits)
    if args.price_in is None or args.price_out is None:
        raise InputError("A cost needs both --price-in and --price-out. Give them both.")
    if (args.price_cached or 0) > args.price_in:
        raise InputError("--price-cached is above --price-in. Give the price of a cache hit.")
    return Billing(prices, args.cache_hits)


def _settings(args: argparse.Namespace) -> Settings:
    settings = settings_from(args)
    if args.folder and not args.stack:
        settings = settings.model_copy(update={"stack": None, "stack_python": None})
    if settings.stack_url:
        raise InputError("estimate must start the stack itself. Pass --stack a checkout.")
    # camel-ai trims an agent's memory to a size that depends on the model's name.
    named = {"LLM_MODEL_NAME": args.model, "LLM_BOOST_MODEL_NAME": args.model} if args.model else {}
    window = {"context_window": args.window} if args.window else {}
    changes = {
        "report_dir": args.report_dir or default_folder(settings.report_dir, "estimate"),
        "launch": settings.launch.model_copy(update={"env": named | settings.launch.env}),
        "limits": settings.limits.model_copy(update=window),
    }
    return make_plan(settings.model_copy(update=changes)).settings


def _stored_stack(args: argparse.Namespace, settings: Settings) -> StackInfo:
    for name in filter(vars(args).get, _NOT_FOR_A_FOLDER):
        raise InputError(
            f"A prepared folder is only read, so --{name.replace('_', '-')} has no use. Drop it, "
            "or drop the folder. A checkout goes after --stack."
        )
    require_outside(settings.report_dir, args.folder)
    return StackInfo(kind="stored", name=printable(str(args.folder)))


def _planner(args: argparse.Namespace, settings: Settings, start: Start) -> Planner:
    if not (args.document and args.request):
        raise InputError("Give --document and --request, or a prepared simulation's folder.")
    if not all(each.strip() for each in args.request):
        raise InputError("A --request is blank. Say what is to be predicted.")
    return Planner(
        endpoint=_endpoint(args, settings),
        documents=tuple(map(_document, args.document)),
        requests=tuple(each.encode(errors="replace").decode() for each in args.request),
        samples=args.samples or 1,
        start=start,
        agents=args.agents or Script().agents,
    )


def _document(path: Path) -> Document:
    try:
        with path.expanduser().open("rb") as file:
            raw = file.read(_LARGEST_DOCUMENT * MEGABYTE + 1)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    if not raw.strip() or len(raw) > _LARGEST_DOCUMENT * MEGABYTE:
        problem = f"over {_LARGEST_DOCUMENT} MB" if raw.strip() else "empty"
        raise InputError(f"The document {path} is {problem}. Check that it is the right file.")
    # Latin-1 gives every byte back, so the stack gets the file as it was saved.
    return Document(name=printable(path.name), text=raw.decode("latin-1"), encoding="latin-1")


def _endpoint(args: argparse.Namespace, settings: Settings) -> Endpoint | None:
    if args.model_url is None:
        if args.api_key_env:
            raise InputError("--api-key-env needs --model-url. Add that, or drop the option.")
        return None
    try:
        url = httpx.URL(args.model_url.strip().rstrip("/").removesuffix("/chat/completions"))
    except httpx.InvalidURL:
        url = httpx.URL()
    if url.scheme not in ("http", "https") or not url.host or url.userinfo or url.query:
        raise InputError(
            "--model-url is not a plain address. Write it as http://127.0.0.1:11434/v1, and give "
            "any key with --api-key-env."
        )
    if not args.model:
        raise InputError("--model-url needs --model. Name the model that your stack would use.")
    key = "" if args.api_key_env is None else _key(args.api_key_env)
    register([key])
    if len(key) > 8 and any(key in value for value in settings.launch.env.values()):
        raise InputError("The stack's environment holds the model's key. Take it out of there.")
    scripted, use_proxy = tuple(args.script or ()), not is_loopback(url.host)
    return Endpoint(str(url), args.model, args.max_calls, scripted, key, use_proxy)


def _key(name: str) -> str:
    key = os.environ.pop(name, "").strip() if name.isidentifier() else ""
    if not re.fullmatch(r"[!-~]+", key):
        # The user may have given the key in place of its variable's name.
        variable = f"The variable {name}" if re.fullmatch(r"[A-Z_]+\d?", name) else "That variable"
        raise InputError(
            f"--api-key-env takes the name of a variable. {variable} is not set, or holds no key. "
            "Export the key in it."
        )
    return key


def _count(text: str) -> int:
    if not re.fullmatch(r"0*[1-9]\d{0,11}", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a count. Give a whole number from 1")
    return int(text)


def _share(text: str) -> float:
    found = re.fullmatch(r"(\d*\.?\d+) ?(%?)", text.strip())
    if not found or (share := float(found[1]) / (100 if found[2] else 1)) > 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a share. Write it as 83% or 0.83")
    return share


def _price(text: str) -> float:
    try:
        price = float(text.strip("$€£¥ "))
    except ValueError:
        price = math.nan
    if not 0 <= price < 1e12:
        raise argparse.ArgumentTypeError(f"{text!r} is not a price. Write it as 0.27")
    return price
