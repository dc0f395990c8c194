"""A seccomp filter by which Linux asks the suite before a process reaches an address.

The filter needs no privilege, and every descendant inherits it, in any language and with any
environment. It stops mistakes, not malice. See seccomp_unotify(2).
"""

import contextlib
import ctypes
import errno
import fcntl
import functools
import os
import platform
import re
import select
import socket
import struct
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple, TypeVar

from mirofish_contracts.stack.injected.mirofish_network import Policy

T = TypeVar("T")


class _Abi(NamedTuple):
    """The number of an architecture, and those of its system calls."""

    architecture: int
    seccomp: int
    connect: int
    sendto: int
    sendmsg: int
    sendmmsg: int
    io_uring_setup: int = 425


_ABIS = {
    "x86_64": _Abi(0xC000003E, 317, 42, 44, 46, 307),
    "aarch64": _Abi(0xC00000B7, 277, 203, 206, 211, 269),
}
_OLDEST_KERNEL = (5, 8)
_PR_SET_NO_NEW_PRIVS, _SET_MODE_FILTER, _SPEC_ALLOW, _NEW_LISTENER = 38, 1, 4, 8
_LOAD, _JUMP_IF_EQUAL, _RETURN = 0x20, 0x15, 0x06
_ALLOW, _NOTIFY, _FAIL = 0x7FFF0000, 0x7FC00000, 0x00050000
_RECEIVE, _SEND, _CONTINUE = 0xC0502100, 0xC0182101, 1
# struct seccomp_notif: id, thread, call number and six arguments.
_NOTIFICATION = struct.Struct("=QI4xi12x6Q")
_RESPONSE = struct.Struct("=QqiI")
_MMSGHDR_SIZE, _MOST_MESSAGES, _LONGEST_ADDRESS = 64, 1024, 128
# These daemons would look a name up on the process's behalf.
_RESOLVERS = re.compile(rb"/systemd/resolve/|/nscd/|/avahi-daemon/")


@functools.cache
def why_unavailable() -> str:
    """Returns why this machine cannot run the filter, or "" if it can."""
    if sys.platform != "linux" or platform.machine() not in _ABIS or sys.maxsize < 1 << 32:
        return "it needs Linux on x86-64 or ARM64"
    if tuple(map(int, re.findall(r"\d+", platform.release())[:2])) < _OLDEST_KERNEL:
        return "it needs Linux 5.8 or later"
    with contextlib.suppress(OSError):
        if int(Path("/proc/sys/kernel/yama/ptrace_scope").read_text()) > 1:
            return "kernel.yama.ptrace_scope is above 1"
    try:
        os.close(_in_new_thread(_install))
    except OSError as error:
        return f"the system refuses it ({error.strerror})"
    return ""


def confined(start: Callable[[], T], policy: Policy) -> T:
    """Calls `start`, and enforces the policy on every process that it starts."""

    def start_filtered() -> T:
        listeners.append(_install())
        return start()

    listeners: list[int] = []
    try:
        return _in_new_thread(start_filtered)
    finally:
        for listener in listeners:
            threading.Thread(target=_supervise, args=(listener, policy), daemon=True).start()


def _in_new_thread(work: Callable[[], T]) -> T:
    """Runs `work` in a new thread. A filter binds only its thread, and what that one starts."""
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(work).result()


def _program(abi: _Abi) -> list[tuple[int, int, int, int]]:
    """Returns the BPF program. A row is an operation, jumps if true and false, and an operand."""

    def on(call: int, action: int) -> list[tuple[int, int, int, int]]:
        return [(_JUMP_IF_EQUAL, 0, 1, call), (_RETURN, 0, 0, action)]

    # Offsets in struct seccomp_data.
    call, architecture, fifth_argument = 0, 4, 48
    return [
        (_LOAD, 0, 0, architecture),
        (_JUMP_IF_EQUAL, 1, 0, abi.architecture),
        (_RETURN, 0, 0, _ALLOW),
        (_LOAD, 0, 0, call),
        *on(abi.connect, _NOTIFY),
        *on(abi.sendmsg, _NOTIFY),
        *on(abi.sendmmsg, _NOTIFY),
        # io_uring connects without these calls. Libraries do without it, as on an older kernel.
        *on(abi.io_uring_setup, _FAIL | errno.ENOSYS),
        # Every `send` is a `sendto` whose address is null, and need not wait for us.
        (_JUMP_IF_EQUAL, 0, 4, abi.sendto),
        (_LOAD, 0, 0, fifth_argument),
        (_JUMP_IF_EQUAL, 0, 3, 0),
        (_LOAD, 0, 0, fifth_argument + 4),
        (_JUMP_IF_EQUAL, 0, 1, 0),
        (_RETURN, 0, 0, _ALLOW),
        (_RETURN, 0, 0, _NOTIFY),
    ]


def _install() -> int:
    """Filters the calling thread. Returns the descriptor on which its calls arrive."""
    abi, libc = _ABIS[platform.machine()], ctypes.CDLL(None, use_errno=True)
    program = _program(abi)
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *each) for each in program))
    header = struct.pack("HP", len(program), ctypes.addressof(code))
    libc.prctl(_PR_SET_NO_NEW_PRIVS, *map(ctypes.c_ulong, (1, 0, 0, 0)))
    arguments = map(ctypes.c_long, (abi.seccomp, _SET_MODE_FILTER, _SPEC_ALLOW | _NEW_LISTENER))
    listener: int = libc.syscall(*arguments, header)
    if listener < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return listener


def _supervise(listener: int, policy: Policy) -> None:
    """Answers calls until the last filtered process has ended."""
    waiting = select.poll()
    waiting.register(listener, select.POLLIN)
    try:
        while not waiting.poll()[0][1] & (select.POLLHUP | select.POLLNVAL):
            # The caller may be killed or interrupted at any point.
            with contextlib.suppress(OSError):
                received = fcntl.ioctl(listener, _RECEIVE, bytes(_NOTIFICATION.size))
                key, thread, call, *arguments = _NOTIFICATION.unpack(received)
                error = _error_for(thread, call, arguments, policy)
                answer = _RESPONSE.pack(key, 0, -error, 0 if error else _CONTINUE)
                fcntl.ioctl(listener, _SEND, answer)
    finally:
        os.close(listener)


def _error_for(thread: int, call: int, arguments: list[int], policy: Policy) -> int:
    """Returns the error number with which the call fails, or 0 to allow it."""
    try:
        with open(f"/proc/{thread}/mem", "rb", buffering=0) as memory:
            addresses = list(_addresses(memory.fileno(), call, arguments))
    except PermissionError:
        with contextlib.suppress(OSError):
            # A process that is just ending cannot be read either.
            if program := Path(f"/proc/{thread}/cmdline").read_bytes().partition(b"\0")[0]:
                name = os.path.basename(os.fsdecode(program))
                policy.note_refusal(f"every address of {name}, whose memory cannot be read")
        return errno.ENETUNREACH
    except (OSError, OverflowError, struct.error):
        return errno.EFAULT
    return 0 if all(_permits(each, policy) for each in addresses) else errno.ENETUNREACH


def _addresses(memory: int, call: int, arguments: list[int]) -> Iterator[bytes]:
    """Yields each struct sockaddr that the call names."""
    abi = _ABIS[platform.machine()]
    if call == abi.connect:
        buffers = [arguments[1:3]]
    elif call == abi.sendto:
        buffers = [arguments[4:6]]
    else:
        count = min(arguments[2] & 0xFFFFFFFF, _MOST_MESSAGES) if call == abi.sendmmsg else 1
        headers = (os.pread(memory, 12, arguments[1] + n * _MMSGHDR_SIZE) for n in range(count))
        buffers = [list(struct.unpack("=QI", header)) for header in headers]
    for pointer, length in buffers:
        if pointer and length:
            yield os.pread(memory, min(length & 0xFFFFFFFF, _LONGEST_ADDRESS), pointer)


def _permits(address: bytes, policy: Policy) -> bool:
    address = address.ljust(_LONGEST_ADDRESS, b"\0")
    family, port = int.from_bytes(address[:2], sys.byteorder), int.from_bytes(address[2:4], "big")
    if family == socket.AF_UNIX:
        return not _RESOLVERS.search(address) or policy.needs_name_server()
    if family not in (socket.AF_INET, socket.AF_INET6):
        return True
    host = socket.inet_ntop(family, address[4:8] if family == socket.AF_INET else address[8:24])
    if not (permitted := policy.may_reach(host, port)):
        policy.note_refusal(host, port)
    return permitted
