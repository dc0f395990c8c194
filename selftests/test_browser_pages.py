"""How the pages are found, built and served. Nothing here starts a browser."""

import contextlib
import os
import shutil
import sys

import httpx
import pytest
from test_browser import serving

from mirofish_contracts.core.settings import Browser, Settings
from mirofish_contracts.drivers.browser import frontend
from mirofish_contracts.drivers.browser.proxy import ORIGIN, Proxy
from mirofish_contracts.drivers.errors import StepFailed
from mirofish_contracts.stack.base import Stack

needs_node = pytest.mark.skipif(not shutil.which("node"), reason="there is no node on PATH")
# Stands in for Vite, which also leaves a cache among the packages.
VITE = """
const fs = require("fs"), out = process.argv[process.argv.indexOf("--outDir") + 1];
fs.mkdirSync("node_modules/.vite-temp");
fs.mkdirSync(out);
fs.writeFileSync(`${out}/index.html`, process.env.VITE_API_BASE_URL);
"""


@pytest.fixture
def stack(tmp_path):
    """A checkout whose backend serves no pages. Any program will do for its browser."""
    pytest.importorskip("playwright")
    with serving("{}") as backend:
        stack = Stack(Settings(browser=Browser(chromium=sys.executable)), backend.url)
        stack.checkout, stack.root = tmp_path, stack.workspace.folder / "stack"
        (tmp_path / "frontend").mkdir()
        (tmp_path / "frontend/package.json").write_text("{}")
        yield stack
        stack.close()


def install_vite(stack, program):
    path = stack.checkout / "frontend/node_modules/vite/bin/vite.js"
    path.parent.mkdir(parents=True)
    path.write_text(program)


def test_each_missing_tool_is_named_with_its_remedy(stack, monkeypatch):
    assert f"Install them in {stack.checkout / 'frontend'}" in frontend.missing(stack)
    (stack.checkout / "frontend/node_modules").mkdir()
    assert "do not include Vite" in frontend.missing(stack)
    install_vite(stack, VITE)
    monkeypatch.setenv("PATH", "")
    assert "Install Node.js" in frontend.missing(stack)
    stack.checkout = None
    assert "set browser.url" in frontend.missing(stack)
    stack.settings = Settings()
    assert "set browser.chromium" in frontend.missing(stack)
    monkeypatch.setitem(sys.modules, "playwright", None)
    assert "mirofish-contracts[browser]" in frontend.missing(stack)


@needs_node
def test_a_stack_with_the_same_frontend_copies_the_build(stack):
    install_vite(stack, VITE)
    first = frontend.pages_of(stack)
    (stack.checkout / "frontend/node_modules/vite/bin/vite.js").write_text("process.exit(1)")
    for change, error in (("", None), ("main.js", "does not build")):
        with contextlib.closing(Stack(stack.settings, stack.url)) as other:
            other.checkout, other.root = stack.checkout, other.workspace.folder / "copy"
            (other.root / "frontend").mkdir(parents=True)
            if change:
                (other.root / "frontend" / change).touch()
            with pytest.raises(StepFailed, match=error) if error else contextlib.nullcontext():
                assert os.listdir(frontend.pages_of(other)) == os.listdir(first)


@needs_node
def test_a_frontend_that_only_builds_minified(stack):
    install_vite(stack, f'if (process.argv.includes("--minify")) process.exit(1);{VITE}')
    assert (frontend.pages_of(stack) / "index.html").is_file()


@pytest.mark.parametrize(("path", "is_other"), [("/process/:id", False), ("/workspace/:id", True)])
def test_a_frontend_with_other_pages_is_skipped(stack, path, is_other):
    (stack.checkout / "frontend/src").mkdir()
    (stack.checkout / "frontend/src/main.js").write_text(f"const routes = [{{ path: '{path}' }}]")
    assert ("pages of its own" in frontend.missing(stack)) == is_other


@needs_node
def test_the_frontend_is_built_once_and_outside_the_checkout(stack):
    install_vite(stack, VITE)
    files = set(stack.checkout.rglob("*"))
    assert frontend.missing(stack) is None
    # A second build would fail, since its folders exist.
    for _ in range(2):
        assert (frontend.pages_of(stack) / "index.html").read_text() == ORIGIN
    assert set(stack.checkout.rglob("*")) == files


@needs_node
def test_a_failed_build_quotes_the_cause(stack):
    install_vite(stack, "console.error('App.vue has no end tag'); process.exit(1)")
    with pytest.raises(StepFailed, match=r"App\.vue has no end tag"):
        frontend.pages_of(stack)


def test_an_address_with_no_ui_is_named(stack):
    stack.settings = Settings(browser=Browser(url=stack.url))
    with pytest.raises(StepFailed, match=r"fix browser\.url"):
        frontend.pages_of(stack)


def test_the_proxy_serves_the_build_and_the_stack_and_nothing_else(tmp_path):
    (tmp_path / "built").mkdir()
    (tmp_path / "built/index.html").write_text("the page")
    (tmp_path / "beside").write_text("not a page")
    with serving("the stack") as backend, serving("another server") as other:
        proxy = Proxy(tmp_path / "built", backend.url, {"X-Key": "sesame"})
        with httpx.Client(proxy=proxy.url, trust_env=False, verify=False) as page:
            assert page.get(f"{ORIGIN}/report/7").text == "the page"
            assert page.get(f"{ORIGIN}/%2e%2e/beside").text == "the page"
            assert page.get(f"{other.url}/api/graph/project/list").text == "the stack"
            assert page.get(f"{other.url}/font.css").status_code == 403
        proxy.close()
    assert [headers["X-Key"] for headers in backend.asked] == ["sesame"]
    assert other.asked == []
