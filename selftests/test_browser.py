"""A real Chromium on small pages that keep or break the contracts unlike the reference stack."""

import base64
import contextlib
import math
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import psutil
import pytest

from contracts import ui
from mirofish_contracts.core import redaction
from mirofish_contracts.core.contract import Broken, Held
from mirofish_contracts.core.errors import OutOfTime
from mirofish_contracts.core.scenario import Scenario
from mirofish_contracts.core.script import Script
from mirofish_contracts.core.settings import Browser, Settings, Timing
from mirofish_contracts.core.steps import PREPARED, AwaitAgents, Start, Upload
from mirofish_contracts.core.steps.browser import FailWrite, FindStop, OpenBrowser, OpenRun
from mirofish_contracts.core.waiting import until
from mirofish_contracts.drivers.browser.chromium import Chromium
from mirofish_contracts.drivers.browser.frontend import find_chromium
from mirofish_contracts.drivers.browser.proxy import Proxy
from mirofish_contracts.drivers.browser.tab import Tab
from mirofish_contracts.drivers.errors import StepFailed
from mirofish_contracts.drivers.player import play
from mirofish_contracts.llm.server import ProviderServer
from mirofish_contracts.stack import reaper
from mirofish_contracts.stack.launcher import LaunchedStack
from mirofish_contracts.stack.workspace import Workspace
from mirofish_contracts.stores import scripted_model
from strategies.ui import PLAIN_MARKUP, failure, long_run, report_only

HEAD = """<!doctype html><meta charset=utf-8><script>
const id = location.pathname.split("/")[2];
const get = async (path) => (await (await fetch(`/api/${path}`)).json()).data;
const post = (path) => fetch(`/api/simulation/${path}`, {method: "POST",
  headers: {"Content-Type": "application/json"}, body: JSON.stringify({simulation_id: id})});
get(location.pathname.split("/").slice(1, 3).join("/"));
</script>"""
RUNNING = Scenario(
    script=Script(pace=0.5, replies={"time-config": {"total_simulation_hours": 168}}),
    steps=(OpenBrowser(), *PREPARED, Start(), OpenRun(), AwaitAgents(), FindStop()),
)
READING = report_only(PLAIN_MARKUP).model_copy(update={"steps": report_only("").steps[:-1]})
RAW_REPORT = """<p></p><script>get(`report/${id}`).then((report) =>
  document.querySelector("p").innerHTML = report.markdown_content)</script>"""
SPINNER = """<style>@keyframes turn { to { rotate: 1turn } } i { animation: turn 1s infinite }
</style><i>◐</i><p></p><script>get(`report/${id}`).then((report) => {
  document.querySelector("p").textContent = report.error; /* then */ })</script>"""
BUILDING = Scenario(steps=(OpenBrowser(), Upload(), FailWrite(write="build")))
BUILD = """<script>const build = (headers) =>
  fetch("/api/graph/build", {method: "POST", headers, body: id})</script>"""

# By name: the contract, the scenario, the page (None for the reference stack's), the finding.
CASES = {
    "a stop behind a menu and a native dialog": (
        ui.stop_reachable,
        RUNNING,
        """<button onclick="item.hidden = false">⋮</button><a href="/">Домой</a>
        <div id=item hidden style="cursor: pointer"
        onclick="confirm('Точно?') && post('stop')">■</div>""",
        "held",
    ),
    "a stop button that is bound to nothing": (
        ui.stop_reachable,
        RUNNING,
        "<button onclick=\"this.textContent = 'Stopped'\">Stop</button>",
        "no-control",
    ),
    "a long run behind the page's own dialog": (
        ui.commitment_confirmed,
        long_run(90),
        None,
        "held",
    ),
    "a long run behind a native dialog": (
        ui.commitment_confirmed,
        long_run(90),
        "<button onclick=\"confirm('确定?') && post('start')\">开始</button>",
        "held",
    ),
    "a dialog that guards something else": (
        ui.commitment_confirmed,
        long_run(90),
        """<button onclick="post('start')">开始</button>
        <button onclick="confirm('删除?')">删除</button>""",
        "unasked",
    ),
    "a page that calls a misspelt route": (
        ui.matches_api,
        READING,
        f"{RAW_REPORT}<script>get('simulation/histroy')</script>",
        "route-missing",
    ),
    "a page that asks for a thing that is not there": (
        ui.matches_api,
        READING,
        f"{RAW_REPORT}<script>get('report/by-simulation/gone_1'); post('stop')</script>",
        "held",
    ),
    "a write that is sent again after half a minute": (
        ui.one_write,
        BUILDING,
        f"{BUILD}<button onclick='build().then(() => setTimeout(build, 30000))'>构建</button>",
        "sent-again",
    ),
    "a retry that is cancelled, and left to the user": (
        ui.one_write,
        BUILDING,
        f"""{BUILD}<button onclick=build()>↻</button>
        <script>build().then(() => clearTimeout(setTimeout(build, 1000)))</script>""",
        "held",
    ),
    "a retry with an idempotency key": (
        ui.one_write,
        BUILDING,
        f"{BUILD}<script>const key = {{'Idempotency-Key': id}}; build(key); build(key)</script>",
        "held",
    ),
    "raw markup": (ui.text_stays_text, READING, RAW_REPORT, "markup-runs"),
    "raw markup that a policy keeps from running": (
        ui.text_stays_text,
        READING,
        f"""<meta http-equiv=Content-Security-Policy content="script-src-attr 'none'">
        {RAW_REPORT}""",
        "held",
    ),
    "a spinner that stays": (ui.failure_visible, failure("report"), SPINNER, "still-waiting"),
    "a spinner that goes": (
        ui.failure_visible,
        failure("report"),
        SPINNER.replace("/* then */", "document.querySelector('i').remove()"),
        "held",
    ),
}


@contextlib.contextmanager
def serving(page):
    """A loopback server that gives one answer, and keeps each request's headers in `asked`."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.asked.append(self.headers)
            self.send_response_only(200)
            self.send_header("Content-Type", "text/html")
            self.end_headers()
            self.wfile.write(page.encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url, server.asked = f"http://127.0.0.1:{server.server_port}", []
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


@pytest.fixture(scope="module")
def program():
    pytest.importorskip("playwright", reason="install the extra: mirofish-contracts[browser]")
    return find_chromium(Browser()) or pytest.skip("there is no Chromium on PATH")


class StackWithSettings:
    """One stack under other browser settings."""

    def __init__(self, stack, **browser):
        self._stack = stack
        self.settings = stack.settings.model_copy(update={"browser": Browser(**browser)})

    def __getattr__(self, name):
        return getattr(self._stack, name)


@pytest.fixture(scope="module")
def judged(program):
    """The findings of each case, against a backend that accepts a long run."""
    settings = Settings(defects=("unclamped-horizon",), timing=Timing(notice=5, quiet=1.5))
    model = scripted_model(settings)
    provider = ProviderServer(model)
    stack = LaunchedStack(settings, provider.url)

    def judge(contract, scenario, page, **locators):
        with serving(f"{HEAD}{page}") as pages:
            changed = StackWithSettings(stack, url=page and pages.url, locators=locators)
            with play(scenario, changed, model, lambda: math.inf) as session:
                return contract(session.history)

    with ThreadPoolExecutor(len(CASES) + 2) as pool:
        findings = {name: pool.submit(judge, *case[:3]) for name, case in CASES.items()}
        page = "<button id=halt onclick=post('stop')>■</button>"
        for selector in ("#halt", "#absent"):
            findings[selector] = pool.submit(judge, ui.stop_reachable, RUNNING, page, stop=selector)
    stack.close()
    provider.stop()
    return findings


@pytest.mark.parametrize("name", CASES)
def test_a_page_is_judged_by_what_it_does(judged, name):
    [finding], expected = judged[name].result(), CASES[name][-1]
    assert isinstance(finding, Held if expected == "held" else Broken), finding
    if isinstance(finding, Broken):
        assert finding.cause == expected
        assert finding.act.screenshot.startswith("iVBORw0KGgo")


def test_a_locator_is_used_and_a_wrong_one_is_named(judged):
    assert judged["#halt"].result() == [Held()]
    [unsure] = judged["#absent"].result()
    assert "browser.locators.stop" in unsure.reason


@pytest.fixture(scope="module")
def tab_on(program):
    @contextlib.contextmanager
    def tab_on(page, check_time=lambda: None):
        with serving(page) as pages:
            proxy = Proxy(pages.url, pages.url, {})
            with contextlib.closing(Tab(chromium, proxy, {}, check_time)) as tab:
                tab.open("/")
                yield tab
            proxy.close()

    with contextlib.closing(Workspace()) as workspace:
        chromium = Chromium(program, workspace.environment(), 60)
        with chromium.in_use():
            yield tab_on


def test_a_page_reaches_no_other_server(tab_on):
    with serving("another server") as other:
        page = f"""<img src={other.url}/a><iframe src={other.url}/b></iframe><p></p><script>
        const socket = new Promise((end) => new WebSocket("ws{other.url[4:]}/c").onclose = end);
        Promise.allSettled([socket, fetch("{other.url}/d")])
          .then(() => document.body.append("over"));
        </script>"""
        with tab_on(page) as tab:
            tab.expect(lambda: "over" in tab.text(), "the page's requests never ended")
    assert other.url.removeprefix("http://") in tab.proxy.refused
    assert other.asked == []


def test_a_frozen_page_is_interrupted_and_harms_no_other(tab_on):
    late = threading.Event()

    def check_time():
        if late.is_set():
            raise OutOfTime("the time budget ended")

    page = "<button onclick=\"fetch('/api/freeze'); setTimeout(() => { for (;;); })\">Go</button>"
    with tab_on(page, check_time) as tab, ThreadPoolExecutor() as pool:
        pressing = pool.submit(tab.press, tab.controls()[0])
        assert until(lambda: tab.traffic, 60)
        with tab_on("<p>alive") as neighbour:
            assert neighbour.text() == "alive"
        late.set()
        assert isinstance(pressing.exception(), OutOfTime)


# Each shows `A` and `B`, the halves of a secret, in another way.
WAYS_TO_SHOW = """<style>* { font: 16px monospace } q::after { content: attr(title) }</style>
<div style="height: 3000px"></div><p>AB</p><p><b>A</b><i hidden>-</i>
<u>B</u></p><p style="text-transform: uppercase">AB</p><q title=AB></q>
<input id=field size=40><input placeholder=AB size=40><textarea id=area cols=40></textarea>
<div id=host></div><svg><text y=20>AB</text></svg><canvas id=art></canvas>
<p style="position: fixed; top: 0">AB</p><p id=note>Nothing secret</p><script>
document.title = field.value = area.value = host.attachShadow({mode: "closed"}).innerHTML = "AB";
art.getContext("2d").fillText("AB", 0, 20); scrollTo(0, 4000);
new MutationObserver(() => window.changed = true)
  .observe(document, {subtree: true, childList: true, attributes: true, characterData: true});
</script>"""
SECRETS = ("k7f3m9x2q5w8", "p1d4n6v0j3c7")


def showing(page, secret):
    return page.replace("A", secret[:6]).replace("B", secret[6:])


def test_a_screenshot_shows_no_secret_and_changes_nothing(tab_on):
    redaction.register(SECRETS)
    pictures = []
    for secret in SECRETS:
        with tab_on(showing(WAYS_TO_SHOW, secret)) as tab:
            text = tab.text()
            tab.run(tab._page.evaluate("window.changed = false"))
            pictures.append(tab.screenshot())
            assert secret in text == tab.text()
            assert not tab.run(tab._page.evaluate("window.changed"))
            tab.run(tab._page.evaluate("note.textContent = 'Something else'"))
            assert tab.screenshot() != pictures[-1]
    assert base64.b64decode(pictures[0]).startswith(b"\x89PNG")
    assert pictures[0] == pictures[1]


@pytest.mark.parametrize(
    "page",
    [
        "<iframe srcdoc=AB></iframe>",
        "<select><option>AB</select>",
        "<p id=p></p><script>setInterval(() => { p.append('AB'); p.firstChild.remove() })</script>",
    ],
)
def test_there_is_no_screenshot_where_a_secret_cannot_be_covered(tab_on, page):
    redaction.register(SECRETS)
    with tab_on(showing(page, SECRETS[0])) as tab:
        assert tab.screenshot() is None


def test_a_program_that_is_no_browser_is_named(program):
    no_browser = shutil.which("false")
    with (
        pytest.raises(StepFailed, match=r"browser\.chromium"),
        Chromium(no_browser, {}, 60).in_use(),
    ):
        pass


def test_no_browser_outlives_a_killed_run(program):
    code = """if True:
        import sys
        from mirofish_contracts.drivers.browser.chromium import Chromium
        from mirofish_contracts.stack.workspace import Workspace
        workspace = Workspace()
        chromium = Chromium(sys.argv[1], workspace.environment(), 60)
        with chromium.in_use():
            page = chromium.run(chromium.browser.new_page())
            chromium.run(page.evaluate("void setTimeout(() => { for (;;); })"))
            print("frozen", flush=True)
            sys.stdin.read()
    """
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code, program], **pipes) as run:
        assert run.stdout.readline() == b"frozen\n"
        family = psutil.Process(run.pid).children(recursive=True)
        assert any("chrom" in process.name() for process in family)
        run.kill()
    assert until(lambda: not any(map(reaper.is_alive, family)), 60)
