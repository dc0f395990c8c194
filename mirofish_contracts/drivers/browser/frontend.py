"""Finds the browser and the stack's pages, and builds those where it has to."""

import importlib.util
import os
import shutil
from pathlib import Path

import httpx

from mirofish_contracts.core.settings import FILE_NAME, Browser
from mirofish_contracts.core.waiting import until
from mirofish_contracts.drivers.browser.errors import TooSlow, Trouble
from mirofish_contracts.stack.base import Stack

API_ORIGIN_VARIABLE = "VITE_API_BASE_URL"
_CHROMIUM_NAMES = ("chromium", "chromium-browser", "google-chrome", "google-chrome-stable")
_VITE = "node_modules/vite/bin/vite.js"
_NAME_A_UI = f"set browser.url in {FILE_NAME} to the address of its running UI"


def find_chromium(settings: Browser) -> Path | None:
    names = (str(settings.chromium.absolute()),) if settings.chromium else _CHROMIUM_NAMES
    return next((Path(found) for name in names if (found := shutil.which(name))), None)


def missing(stack: Stack) -> str | None:
    """What keeps the browser contracts from running, and its remedy."""
    settings = stack.settings.browser
    if not importlib.util.find_spec("playwright"):
        return "Playwright is not installed. Install the extra: mirofish-contracts[browser]."
    if not find_chromium(settings):
        where = f"at {settings.chromium}" if settings.chromium else "on PATH"
        return f"There is no Chromium {where}. Install it, or set browser.chromium in {FILE_NAME}."
    if settings.url:
        return None
    if not stack.checkout or not (stack.checkout / "frontend/package.json").is_file():
        return None if _serves_pages(stack) else f"The stack has no frontend; {_NAME_A_UI}."
    frontend = stack.checkout / "frontend"
    if not (frontend / "node_modules").is_dir():
        lack = f"The frontend's dependencies are not installed. Install them in {frontend}, or"
    elif not (frontend / _VITE).is_file():
        lack = "The frontend's dependencies do not include Vite. Install all of them, or"
    elif not shutil.which("node"):
        lack = "There is no node on PATH to build the frontend with. Install Node.js, or"
    else:
        return None
    return None if _serves_pages(stack) else f"{lack} {_NAME_A_UI}."


def pages_of(stack: Stack, origin: str) -> Path | str:
    """The address of the stack's pages, or a folder with a build that calls the API at `origin`."""
    if url := stack.settings.browser.url:
        if not _is_page(url, stack, {}):
            raise Trouble(
                f"there is no web UI at {url}", f"Start it, or fix browser.url in {FILE_NAME}"
            )
        return url.rstrip("/")
    if _serves_pages(stack) or not (stack.checkout and stack.root):
        return stack.url
    built, log = stack.workspace.folder / "pages", stack.workspace.folder / "pages.log"
    with stack.lock("frontend"):
        if not log.exists():
            log.write_text(_build(stack, stack.checkout, stack.root, built, origin))
    if complaint := log.read_text():
        raise Trouble(complaint, f"Fix it, or {_NAME_A_UI}")
    return built


def _serves_pages(stack: Stack) -> bool:
    return _is_page(f"{stack.url}/", stack, stack.headers)


def _is_page(url: str, stack: Stack, headers: dict[str, str]) -> bool:
    seconds, secure = stack.settings.timing.request, url.startswith("https:")
    try:
        answer = httpx.get(url, headers=headers, timeout=seconds, trust_env=False, verify=secure)
    except (httpx.HTTPError, httpx.InvalidURL):
        return False
    # A page without a script is a greeting or an error, not the UI.
    is_html = "html" in answer.headers.get("content-type", "")
    return answer.is_success and is_html and "<script" in answer.text.lower()


def _build(stack: Stack, checkout: Path, root: Path, built: Path, origin: str) -> str:
    """Returns what went wrong, if anything."""
    _link_packages(checkout / "frontend/node_modules", root / "frontend/node_modules")
    node = shutil.which("node") or "node"
    options = ("--outDir", str(built), "--minify", "false", "--logLevel", "error")
    search = os.pathsep.join([str(Path(node).parent), os.defpath])
    vite = stack.workspace.spawn(
        [node, _VITE, "build", *options],
        cwd=root / "frontend",
        env={API_ORIGIN_VARIABLE: origin, "PATH": search, "NO_COLOR": "1"},
    )
    seconds = stack.settings.timing.job
    if not until(lambda: not vite.alive, seconds):
        vite.process.kill()
        raise TooSlow(f"the frontend was not built within {seconds:g} s", "Raise timing.job")
    if vite.process.returncode == 0 and (built / "index.html").is_file():
        return ""
    return f"the frontend does not build. Vite said:\n{vite.log_tail()}"


def _link_packages(installed: Path, folder: Path) -> None:
    """One link for each package: Vite writes caches beside them, which must not be the user's."""
    folder.mkdir(parents=True, exist_ok=True)
    for package in installed.iterdir():
        link = folder / package.name
        if not package.name.startswith(".") and not link.is_symlink():
            link.symlink_to(package)
