"""Decides which addresses a stack may reach, and applies that to Python's `socket` module.

`stack/seccomp.py` applies the same policy to all other code, but only sees numeric addresses.
"""

import _socket
import contextlib
import errno
import functools
import ipaddress
import os
import socket
from collections.abc import Callable, Iterable
from typing import Any

VARIABLE = "MIROFISH_CONTRACTS_NETWORK"
"""The id of the supervising process, a space, and the policy's folder."""
ANY_PORT = 0
Service = tuple[str, int]
"""A host's name or address, and a port."""

_DNS_PORT = 53
_MOST_REFUSALS = 50
_PR_SET_PTRACER = 0x59616D61
_getaddrinfo = _socket.getaddrinfo


def numeric(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    """Returns the host as an IP address, or None if it is a name."""
    with contextlib.suppress(ValueError):
        address = ipaddress.ip_address(host.partition("%")[0])
        return getattr(address, "ipv4_mapped", None) or address
    return None


def is_loopback(host: str) -> bool:
    if address := numeric(host):
        return address.is_loopback or address.is_unspecified
    return host == "" or host.rpartition(".")[2] == "localhost" or host in _loopback_names()


def normalised(host: str) -> str:
    return str(numeric(host) or host.lower().rstrip("."))


@functools.cache
def _loopback_names() -> set[str]:
    rows = [row for row in _rows("/etc/hosts") if numeric(row[0]) and is_loopback(row[0])]
    return {name.lower() for row in rows for name in row[1:]}


def _rows(path: str) -> list[list[str]]:
    with contextlib.suppress(OSError), open(path, encoding="utf-8", errors="replace") as file:
        return [words for line in file if (words := line.partition("#")[0].split())]
    return []


class Policy:
    """Loopback and the allowed services. Its state is in files, which all processes share."""

    def __init__(self, folder: str) -> None:
        self._allowed, self._refused = f"{folder}/allowed", f"{folder}/refused"
        self._noted: set[str] = set()

    def allow(self, services: Iterable[Service]) -> None:
        new = {(normalised(host), port) for host, port in services} - self._services()
        _append(self._allowed, [f"{host} {port}" for host, port in new])

    def _services(self) -> set[Service]:
        return {(row[0], int(row[1])) for row in _rows(self._allowed) if len(row) == 2}

    def _names(self) -> set[Service]:
        """Returns the allowed services that need a name server."""
        return {each for each in self._services() if not (numeric(each[0]) or is_loopback(each[0]))}

    def may_look_up(self, host: str) -> bool:
        host = normalised(host)
        if numeric(host) or is_loopback(host) or host == socket.gethostname().lower():
            return True
        return host in dict(self._services())

    def needs_name_server(self) -> bool:
        return bool(self._names())

    def note_addresses(self, host: str, addresses: Iterable[str]) -> None:
        """Allows what a look-up returned, since the next one may return something else."""
        ports = [port for name, port in self._names() if name == normalised(host)]
        self.allow((address, port) for address in addresses for port in ports)

    def may_reach(self, host: str, port: int) -> bool:
        host = normalised(host)
        # A name server on loopback forwards queries to the internet.
        if is_loopback(host) and port != _DNS_PORT:
            return True
        if port == _DNS_PORT and self.needs_name_server():
            servers = (row[-1] for row in _rows("/etc/resolv.conf") if row[0] == "nameserver")
            if is_loopback(host) or host in map(normalised, servers):
                return True
        if numeric(host) and not self._is_allowed(host, port):
            for name, allowed_port in self._names():
                if _ports_match(allowed_port, port):
                    with contextlib.suppress(OSError, UnicodeError):
                        found = _getaddrinfo(name, None)
                        self.note_addresses(name, [str(each[4][0]) for each in found])
        return self._is_allowed(host, port)

    def _is_allowed(self, host: str, port: int) -> bool:
        return any(name == host and _ports_match(each, port) for name, each in self._services())

    def note_refusal(self, host: str, port: object = None) -> str:
        """Records a refused address, and returns it as the report lists it."""
        text = " ".join(host.split())[:255]
        if port:
            text = f"[{text}]:{port}" if ":" in text else f"{text}:{port}"
        if port == _DNS_PORT:
            text += " (a name look-up)"
        if text not in self._noted and len(self._noted) < _MOST_REFUSALS:
            self._noted.add(text)
            _append(self._refused, [text])
        return text

    def refusals(self) -> set[str]:
        return {" ".join(row) for row in _rows(self._refused)}


def _ports_match(allowed: int, port: int) -> bool:
    # The C library connects to port 0 to rank the addresses that it has looked up.
    return allowed in (port, ANY_PORT) or port == 0


def _append(path: str, lines: list[str]) -> None:
    if lines:
        with contextlib.suppress(OSError), open(path, "ab", buffering=0) as file:
            file.write("".join(f"{line}\n" for line in lines).encode(errors="replace"))


def install() -> None:
    """Confines this process, if the suite started it."""
    supervisor, _, folder = os.environ.get(VARIABLE, "").partition(" ")
    if not folder:
        return
    policy = Policy(folder)
    for name in ("getaddrinfo", "gethostbyname", "gethostbyname_ex", "gethostbyaddr"):
        guarded = _guard_look_up(policy, getattr(_socket, name))
        setattr(_socket, name, guarded)
        # Its own `getaddrinfo` calls the one above.
        if name != "getaddrinfo":
            setattr(socket, name, guarded)
    for name, position in (("connect", 0), ("connect_ex", 0), ("sendto", -1), ("sendmsg", 3)):
        setattr(socket.socket, name, _guard_method(policy, getattr(socket.socket, name), position))
    if os.path.exists("/proc/sys/kernel/yama"):
        _allow_ptrace(int(supervisor))


def _text(host: object) -> str:
    return host.decode(errors="replace") if isinstance(host, (bytes, bytearray)) else str(host)


def _guard_look_up(policy: Policy, look_up: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(look_up)
    def guarded(host: Any, *arguments: Any, **options: Any) -> Any:
        name = _text(host or "")
        is_reverse = look_up.__name__ == "gethostbyaddr" and numeric(name)
        if not (policy.may_reach(name, ANY_PORT) if is_reverse else policy.may_look_up(name)):
            refused = policy.note_refusal(name, _text(arguments[0] or "") if arguments else None)
            raise socket.gaierror(socket.EAI_NONAME, f"mirofish-contracts refuses {refused}")
        found = look_up(host, *arguments, **options)
        if look_up is _getaddrinfo and not is_loopback(name):
            policy.note_addresses(name, [each[4][0] for each in found])
        return found

    return guarded


def _guard_method(policy: Policy, method: Callable[..., Any], position: int) -> Callable[..., Any]:
    """Wraps a socket method whose argument at `position` is an address."""

    @functools.wraps(method)
    def guarded(self: socket.socket, *arguments: Any) -> Any:
        address = arguments[position] if arguments and position < len(arguments) else None
        is_internet = self.family in (socket.AF_INET, socket.AF_INET6)
        if is_internet and isinstance(address, tuple) and len(address) > 1:
            host, port = _text(address[0]), address[1]
            if not policy.may_reach(host, port):
                refused = policy.note_refusal(host, port)
                if method.__name__ == "connect_ex":
                    return errno.ENETUNREACH
                raise OSError(errno.ENETUNREACH, f"mirofish-contracts refuses {refused}")
        return method(self, *arguments)

    return guarded


def _allow_ptrace(supervisor: int) -> None:
    """Lets the supervisor read this process's memory, which Yama forbids once it is an orphan."""
    with contextlib.suppress(ImportError, OSError):
        import ctypes

        arguments = map(ctypes.c_ulong, (supervisor, 0, 0, 0))
        permit = functools.partial(ctypes.CDLL(None).prctl, _PR_SET_PTRACER, *arguments)
        permit()
        os.register_at_fork(after_in_child=permit)
