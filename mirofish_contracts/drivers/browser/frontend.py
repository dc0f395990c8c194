"""Finds Chromium and the stack's web UI, and builds the UI if nothing serves it."""

import contextlib
import functools
import importlib.util
import os
import re
import shutil
import threading
import zlib
from pathlib import Path

import httpx

from mirofish_contracts.core.settings import FILE_NAME, Browser
from mirofish_contracts.core.waiting import until
from mirofish_contracts.drivers.browser.proxy import ORIGIN
from mirofish_contracts.drivers.errors import StepFailed, StepTimedOut
from mirofish_contracts.drivers.openapi.frontend_code import live_modules
from mirofish_contracts.stack.base import Stack

_CHROMIUM_NAMES = ("chromium", "chromium-browser", "google-chrome", "google-chrome-stable")
_VITE = "node_modules/vite/bin/vite.js"
_PAGE = re.compile(r"""\bpath\s*[:=]\s*["'](/[^"']*:[^"']*)["']""")
_ONLY_IN_MIROFISH = {"/process/:", "/simulation/:/start", "/interaction/:"}
_SET_URL = f"set browser.url in {FILE_NAME} to the address of its running UI"

_builds: dict[object, Path] = {}
_building = threading.Lock()


def find_chromium(settings: Browser) -> Path | None:
    names = (str(settings.chromium.absolute()),) if settings.chromium else _CHROMIUM_NAMES
    return next((Path(found) for name in names if (found := shutil.which(name))), None)


def missing(stack: Stack) -> str | None:
    """Returns what keeps the browser contracts from running, with its remedy."""
    settings, frontend = stack.settings.browser, stack.checkout and stack.checkout / "frontend"
    if not importlib.util.find_spec("playwright"):
        return "Playwright is not installed. Install the extra: mirofish-contracts[browser]."
    if not find_chromium(settings):
        where = f"at {settings.chromium}" if settings.chromium else "on PATH"
        return f"There is no Chromium {where}. Install it, or set browser.chromium in {FILE_NAME}."
    if frontend and _has_other_pages(frontend):
        return "The frontend has pages of its own in place of MiroFish's, such as /process/:id."
    if settings.url or _is_ui(stack, f"{stack.url}/", stack.headers):
        return None
    if not frontend or not (frontend / "package.json").is_file():
        return f"The stack has no frontend; {_SET_URL}."
    if not (frontend / "node_modules").is_dir():
        problem = f"The frontend's dependencies are not installed. Install them in {frontend}"
    elif not (frontend / _VITE).is_file():
        problem = "The frontend's dependencies do not include Vite. Install all of them"
    elif not shutil.which("node"):
        problem = "There is no node on PATH to build the frontend with. Install Node.js"
    else:
        return None
    return f"{problem}, or {_SET_URL}."


@functools.cache
def _has_other_pages(frontend: Path) -> bool:
    """Whether its router has pages with an id, and none of those that the suite opens."""
    lines = (line for module in live_modules(frontend) for line in module.lines)
    pages = {re.sub(r":\w+\??", ":", each) for line in lines for each in _PAGE.findall(line)}
    return bool(pages) and not pages & _ONLY_IN_MIROFISH


def pages_of(stack: Stack) -> Path | str:
    """Returns the address of the stack's UI, or else the folder of a build that is made once."""
    if url := stack.settings.browser.url:
        if not _is_ui(stack, url, {}):
            remedy = f"Start it, or fix browser.url in {FILE_NAME}"
            raise StepFailed(f"there is no web UI at {url}", remedy)
        return url.rstrip("/")
    if _is_ui(stack, f"{stack.url}/", stack.headers) or not (stack.checkout and stack.root):
        return stack.url
    built, log = stack.workspace.folder / "pages", stack.workspace.folder / "pages.log"
    with stack.lock("frontend"):
        if not log.exists():
            log.write_text(_provide(stack, stack.checkout, stack.root / "frontend", built))
    if error := log.read_text():
        raise StepFailed(error, f"Fix it, or {_SET_URL}")
    return built


def _is_ui(stack: Stack, url: str, headers: dict[str, str]) -> bool:
    seconds, secure = stack.settings.timing.request, url.startswith("https:")
    try:
        answer = httpx.get(url, headers=headers, timeout=seconds, trust_env=False, verify=secure)
    except (httpx.HTTPError, httpx.InvalidURL):
        return False
    # A page without a script is a greeting or an error, not the UI.
    is_html = "html" in answer.headers.get("content-type", "")
    return answer.is_success and is_html and "<script" in answer.text.lower()


def _provide(stack: Stack, checkout: Path, copy: Path, built: Path) -> str:
    """Copies another stack's build of the same files, or else builds. Returns as `_build` does."""
    files = sorted(each for each in copy.rglob("*") if each.is_file())
    key = checkout, tuple((f.relative_to(copy), zlib.crc32(f.read_bytes())) for f in files)
    with _building:
        if key in _builds:
            # That stack may be closing.
            with contextlib.suppress(OSError):
                shutil.copytree(_builds[key], built)
                if _builds[key].with_suffix(".log").exists():
                    return ""
            shutil.rmtree(built, ignore_errors=True)
        build = functools.partial(_build, stack, checkout, copy, built)
        # Errors are easier to read without minifying, but a fork may limit its bundle's size.
        if not (error := build("--minify", "false") and build()):
            _builds[key] = built
            built.with_suffix(".log").touch()
        return error


def _build(stack: Stack, checkout: Path, copy: Path, built: Path, *more: str) -> str:
    """Builds the scratch copy of the frontend. Returns Vite's error, or "" on success."""
    # Each package gets its own link, so that Vite's caches stay out of the user's folder.
    (copy / "node_modules").mkdir(parents=True, exist_ok=True)
    for package in (checkout / "frontend/node_modules").glob("[!.]*"):
        if not (link := copy / "node_modules" / package.name).is_symlink():
            link.symlink_to(package)
    node, seconds = shutil.which("node") or "node", stack.settings.timing.job
    options = ("--outDir", str(built), "--logLevel", "error", *more)
    path = os.pathsep.join([str(Path(node).parent), os.defpath])
    env = {"VITE_API_BASE_URL": ORIGIN, "PATH": path, "NO_COLOR": "1"}
    vite = stack.workspace.spawn([node, _VITE, "build", *options], cwd=copy, env=env)
    if not until(lambda: not vite.alive, seconds):
        vite.process.kill()
        raise StepTimedOut(f"the frontend was not built within {seconds:g} s", "Raise timing.job")
    if vite.process.returncode == 0 and (built / "index.html").is_file():
        return ""
    return f"the frontend does not build. Vite said:\n{vite.log_tail()}"
