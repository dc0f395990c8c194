"""Finds a free TCP port, and checks a busy one."""

import contextlib
import random
import socket


def free_port() -> int:
    """Returns one below the range of outgoing connections, which could take it before its use."""
    while True:
        port = random.SystemRandom().randrange(15_000, 32_000)
        with socket.socket() as probe, contextlib.suppress(OSError):
            probe.bind(("127.0.0.1", port))
            return port


def is_listening(host: str, port: int) -> bool:
    try:
        socket.create_connection((host, port), timeout=5).close()
    except OSError:
        return False
    return True
