"""A stack reaches only loopback and the services that its user named.

Every address here is this machine's own, and names are looked up only in a private namespace.
"""

import contextlib
import json
import select
import shutil
import socket
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import psutil
import pytest
from command import command, make_checkout

from mirofish_contracts.core.settings import Launch, Neo4j, Settings
from mirofish_contracts.stack import environment, network, seccomp
from mirofish_contracts.stack.workspace import Workspace

needs_seccomp = pytest.mark.skipif(bool(seccomp.why_unavailable()), reason="there is no seccomp")

WAYS = """
import asyncio, ctypes, json, os, socket, struct, subprocess, sys
address = host, port = sys.argv[1], int(sys.argv[2])
udp = lambda: socket.socket(type=socket.SOCK_DGRAM)
libc = ctypes.CDLL(None)
raw = struct.pack("H", socket.AF_INET) + struct.pack("!H4s8x", port, socket.inet_aton(host))
def natively(name, connection, *arguments):
    assert getattr(libc, name)(connection.fileno(), *arguments) >= 0
def sendmmsg():
    name = ctypes.create_string_buffer(raw)
    natively("sendmmsg", udp(), struct.pack("PI52x", ctypes.addressof(name), 16), 1, 0)
def child(code, **options):
    dial = f"import socket; {code}"
    subprocess.run([sys.executable, "-c", dial], check=True, stderr=subprocess.DEVNULL, **options)
def connect_ex():
    assert socket.socket().connect_ex(address) == 0
python = {
    "connect": lambda: socket.socket().connect(address),
    "connect_ex": connect_ex,
    "asyncio": lambda: asyncio.run(asyncio.open_connection(*address)),
    "sendto": lambda: udp().sendto(b"x", address),
    "sendmsg": lambda: udp().sendmsg([b"x"], [], 0, address),
    "child": lambda: child(f"socket.create_connection({address})"),
}
others = {
    "native connect": lambda: natively("connect", socket.socket(), raw, 16),
    "native sendto": lambda: natively("sendto", udp(), b"x", 1, 0, raw, 16),
    "native sendmmsg": sendmmsg,
    "cleared child": lambda: child(f"socket.create_connection({address})", env={}),
    "shell": lambda: subprocess.run(
        ["bash", "-c", f"exec 2>&-; : >/dev/tcp/{host}/{port}"], check=True
    ),
}
outcomes = {}
for name, way in (python if sys.argv[3] == "python" else python | others).items():
    try:
        way()
        outcomes[name] = True
    except Exception:
        outcomes[name] = False
print(json.dumps(outcomes))
"""


@pytest.fixture
def own_address():
    """An address of this machine that is not loopback."""
    for addresses in psutil.net_if_addrs().values():
        for each in addresses:
            if each.family == socket.AF_INET and not each.address.startswith("127."):
                return each.address
    pytest.skip("this machine has only loopback")


@contextlib.contextmanager
def listening(host):
    """Yields a port, and a function that tells whether anything arrived there, by TCP or UDP."""
    with socket.create_server((host, 0)) as tcp, socket.socket(type=socket.SOCK_DGRAM) as udp:
        udp.bind(tcp.getsockname())
        yield tcp.getsockname()[1], lambda: bool(select.select([tcp, udp], [], [], 0)[0])


def confined(code, *arguments, **stack_env):
    """The JSON that the code prints, and what it was refused."""
    settings = Settings(launch=Launch(env=stack_env))
    env = environment.confinement("http://127.0.0.1:9", 9, network.named_services(settings))
    with contextlib.closing(Workspace()) as workspace:
        workspace.allow_services(settings)
        child = workspace.spawn([sys.executable, "-c", code, *map(str, arguments)], env=env)
        assert child.process.wait(120) == 0, child.log_tail()
        return json.loads(child.log_tail(1)), workspace.policy.refusals()


@needs_seccomp
def test_an_unnamed_address_is_unreachable_by_every_method(own_address):
    with listening(own_address) as (port, was_reached), listening(own_address) as (named, _):
        outcomes, refused = confined(WAYS, own_address, port, "all", DB=f"{own_address}:{named}")
        assert not was_reached()
    assert [way for way, reached in outcomes.items() if reached] == []
    assert refused == {f"{own_address}:{port}"}


def test_without_seccomp_python_is_still_confined_and_a_note_says_so(own_address):
    off = {network.SECCOMP_VARIABLE: "0"}
    with listening(own_address) as (port, was_reached):
        outcomes, refused = confined(WAYS, own_address, port, "python", **off)
        assert not was_reached()
    assert (set(outcomes.values()), refused) == ({False}, {f"{own_address}:{port}"})
    assert "native code" in network.notes(Settings(launch=Launch(env=off)))[0]


@needs_seccomp
@pytest.mark.parametrize("is_named", [False, True], ids=["loopback", "named"])
def test_loopback_and_a_named_service_are_reachable_by_every_method(own_address, is_named):
    host = own_address if is_named else "127.0.0.1"
    with listening(host) as (port, was_reached):
        env = {"CACHE": f"redis://{host}:{port}/0"} if is_named else {}
        outcomes, refused = confined(WAYS, host, port, "all", **env)
        assert was_reached()
    assert ([way for way, reached in outcomes.items() if not reached], refused) == ([], set())


class Greeting(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(204)
        self.end_headers()


@pytest.mark.parametrize("on_loopback", [True, False])
def test_a_named_service_is_reached_over_http(own_address, on_loopback):
    code = (
        "import httpx, os, urllib.request as u; url = os.sys.argv[1]\n"
        "print([httpx.get(url, verify=False).status_code, u.urlopen(url).status])"
    )
    with ThreadingHTTPServer(("127.0.0.1" if on_loopback else own_address, 0), Greeting) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url = "http://{}:{}/search".format(*server.server_address)
        outcome = confined(code, url, SEARCH_URL=url)
        server.shutdown()
    assert outcome == ([204, 204], set())


# Runs in a network namespace whose name server, on loopback as Ubuntu's is, knows every name.
IN_A_NAMESPACE = """
import json, socket, sys, threading
from test_network import confined
server = socket.socket(type=socket.SOCK_DGRAM)
server.bind(("127.0.0.53", 53))
service, asked = socket.create_server(("198.51.100.1", 7687)), set()
def answer():
    while True:
        query, peer = server.recvfrom(512)
        end = query.index(0, 12) + 5
        asked.add(query[13 : 13 + query[12]].decode())
        found = query[end - 3] == 1
        record = bytes.fromhex("c00c 0001 0001 00000000 0004 c6336401") if found else b""
        head = query[:2] + bytes([0x81, 0x80, 0, 1, 0, found, 0, 0, 0, 0])
        server.sendto(head + query[12:end] + record, peer)
threading.Thread(target=answer, daemon=True).start()
reached, refused = confined(sys.argv[1], **json.loads(sys.argv[2]))
print(json.dumps([reached, sorted(refused), sorted(asked)]))
"""
BY_NAME = """
import json, socket, subprocess
reached = [subprocess.run(["bash", "-c", "exec 2>&-; : >/dev/tcp/db.test/7687"]).returncode == 0]
for way in (
    lambda: socket.create_connection(("db.test", 7687)),
    lambda: socket.socket().connect(("api.test", 443)),
    lambda: socket.gethostbyname("telemetry.test"),
):
    try:
        way()
        reached.append(True)
    except OSError:
        reached.append(False)
print(json.dumps(reached))
"""


@needs_seccomp
@pytest.mark.parametrize("is_named", [False, True])
def test_only_a_named_host_is_looked_up(tmp_path, is_named):
    (tmp_path / "resolv.conf").write_text("nameserver 127.0.0.53\n")
    (tmp_path / "nsswitch.conf").write_text("hosts: files dns\n")
    setup = (
        "ip link set lo up && ip address add 198.51.100.1/32 dev lo && "
        'for f in resolv.conf nsswitch.conf; do mount --bind "$0/$f" /etc/$f || exit; done && '
        '{ [ ! -d /run/nscd ] || mount -t tmpfs none /run/nscd; } && exec "$@"'
    )
    unshare = ["unshare", "--map-root-user", "--net", "--mount", "sh", "-c", setup, tmp_path]
    if not shutil.which("unshare") or subprocess.run([*unshare, "true"]).returncode:
        pytest.skip("this user cannot make a network namespace")
    env = json.dumps({"GRAPH": "bolt://db.test"} if is_named else {})
    program = [*unshare, sys.executable, "-c", IN_A_NAMESPACE, BY_NAME, env]
    here = __file__.rpartition("/")[0]
    run = subprocess.run(program, cwd=here, capture_output=True, text=True, timeout=120)
    assert run.returncode == 0, run.stderr
    reached, refused, asked = json.loads(run.stdout)
    assert reached == [is_named, is_named, False, False]
    assert asked == (["db"] if is_named else [])
    unnamed = set() if is_named else {"127.0.0.53:53 (a name look-up)", "db.test:7687"}
    assert set(refused) == {"api.test:443", "telemetry.test", *unnamed}


@pytest.mark.parametrize(
    ("name", "value", "services"),
    [
        ("SEARCH", "https://user:p@ss@search.test/v1?q=1", {("search.test", 443)}),
        ("DB", "mongodb://a.test:1,b.test:2/db", {("a.test", 1), ("b.test", 2)}),
        ("MIRRORS", "http://a.test,https://b.test", {("a.test", 80), ("b.test", 443)}),
        ("CONFIG", '{"url": "postgresql+psycopg://db.test/x"}', {("db.test", 0)}),
        ("BROKERS", "a.test:9092, [2001:db8::1]:9093", {("a.test", 9092), ("2001:db8::1", 9093)}),
        ("REDIS_HOST", "cache", {("cache", 0)}),
        ("PEER", "198.51.100.7", {("198.51.100.7", 0)}),
        ("LLM_MODEL_NAME", "gpt-4.1", set()),
        ("LLM_MODEL_NAME", "qwen2.5:32b", set()),
        ("EXTRA_URL", "{provider}/v1", set()),
        ("SELF_URL", "http://127.0.0.1:{port}/api", set()),
        ("DATABASE_URL", "sqlite:///data.db", set()),
    ],
)
def test_the_services_that_a_variable_names(name, value, services):
    assert network.named_services(Settings(launch=Launch(env={name: value}))) == services


def test_the_users_neo4j_is_a_named_service():
    settings = Settings(neo4j=Neo4j(uri="neo4j+s://graph.test"))
    assert network.named_services(settings) == {("graph.test", 7687)}


def test_a_failed_start_names_the_refused_address(own_address, tmp_path):
    with listening(own_address) as (port, was_reached):
        dial = f"socket.socket().connect_ex(('{own_address}', {port}))"
        make_checkout(tmp_path / "fork", f"import socket, sys\nif {dial}: sys.exit(1)")
        run = command(tmp_path, "run", "--stack=fork", "--contract=failure.empty-input")
        assert not was_reached()
    assert run.status == 2
    assert f"tried to reach {own_address}:{port}" in run.output
    assert run.report["refused_outbound"] == [f"{own_address}:{port}"]
