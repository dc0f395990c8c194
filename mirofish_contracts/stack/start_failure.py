"""Reads from a backend's log where in its own code it failed to start."""

import re
from pathlib import Path

from mirofish_contracts.core.errors import SetupError
from mirofish_contracts.stack.tracing import Line

_FRAME = re.compile(r'^ *File "(.+)", line (\d+)', re.MULTILINE)
_ERROR = re.compile(r"^[A-Za-z_][\w.]*(?::.*)?$", re.MULTILINE)


class StartError(SetupError):
    """The backend ended with a traceback that passes through the stack's own code."""

    def __init__(self, error: str, frames: list[Line], *, is_own: bool) -> None:
        """`frames` are the stack's, the innermost first. `is_own`: no library is to blame."""
        file, number = frames[0]
        advice = "" if is_own else " `mirofish-contracts doctor` checks its installation."
        super().__init__(f"The backend does not start: {file}:{number}: {error}.{advice}")
        self.error, self.frames, self.is_own = error, frames, is_own


def start_error(log: str, root: Path, directory: Path, probes: Path) -> StartError | None:
    """`root` is the scratch copy, `directory` the backend's, and `probes` our injected code's."""
    traceback = log.rpartition("Traceback (most recent call last):")[2]
    found = [*_FRAME.finditer(traceback)]
    if not (error := found and _ERROR.search(traceback, found[-1].end())):
        return None
    paths = [(directory / each[1], int(each[2])) for each in found if not each[1].startswith("<")]
    paths = [each for each in reversed(paths) if not each[0].is_relative_to(probes)]
    own = [(str(p.relative_to(root)), number) for p, number in paths if p.is_relative_to(root)]
    if not own:
        return None
    missing = re.match(r"ModuleNotFoundError: No module named '(\w+)", error[0])
    is_installed = not missing or any(directory.glob(f"{missing[1]}*"))
    text = error[0].replace(f"{root}/", "")
    return StartError(text, own, is_own=paths[0][0].is_relative_to(root) and is_installed)
