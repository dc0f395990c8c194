"""The user's installed checkout. It is only ever read."""

import contextlib
import os
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from mirofish_contracts.model.errors import SetupError
from mirofish_contracts.model.settings import Settings

# The user's data, and what is large or rebuilt.
_NEVER_COPIED = {".git", ".venv", "venv", "node_modules", "uploads", "logs", "__pycache__"}
_INTERPRETERS = (".venv", "backend/.venv", "venv", "backend/venv")


@dataclass(frozen=True)
class Checkout:
    path: Path
    python: Path
    directory: Path
    """Where the backend starts, relative to `path`."""
    command: tuple[str, ...]

    def files(self) -> list[Path]:
        """The stack's own files, relative to `path`: those that git does not ignore."""
        listed = self._git("ls-files", "-z", "--cached", "--others", "--exclude-standard")
        tops = [Path(name) for name in listed.split("\0") if name] if listed else [Path()]
        return [file for top in dict.fromkeys(tops) for file in self._files_under(top)]

    def modification_times(self) -> dict[Path, int]:
        times = {}
        for file in self.files():
            # An editor may be replacing it just now.
            with contextlib.suppress(FileNotFoundError):
                times[file] = (self.path / file).stat().st_mtime_ns
        return times

    def _files_under(self, relative: Path) -> list[Path]:
        path = self.path / relative
        if _NEVER_COPIED.intersection(relative.parts) or _is_private(relative.name):
            return []
        if not path.is_dir():
            return [relative] if path.is_file() else []
        is_loop = path.is_symlink() and path.parent.resolve().is_relative_to(path.resolve())
        if is_loop or (path / "pyvenv.cfg").exists():
            return []
        names = sorted(os.listdir(path))
        return [file for name in names for file in self._files_under(relative / name)]

    def copy_to(self, root: Path) -> None:
        """Links become files, so that nothing writes through one into the checkout."""
        try:
            for file in self.files():
                (root / file).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(self.path / file, root / file)
                (root / file).chmod((self.path / file).stat().st_mode | 0o600)
        except OSError as error:
            raise SetupError(
                f"Cannot copy the checkout to a scratch folder: {error}. "
                "Make it readable, and check the free space."
            ) from None
        # Without one here, dotenv would search the parent folders.
        (root / ".env").touch()

    def _git(self, *arguments: str) -> str:
        return ((self.path / ".git").exists() and git(self.path, *arguments)) or ""

    def commit(self) -> tuple[str | None, bool]:
        """Its commit, and whether tracked files differ from it."""
        changes = self._git("status", "--porcelain", "--untracked-files=no")
        return self._git("rev-parse", "HEAD").strip() or None, bool(changes)


def git(folder: Path, *arguments: str) -> str | None:
    """What it prints, or None if it fails."""
    if not shutil.which("git"):
        return None
    command = ["git", "--no-optional-locks", "-C", str(folder), *arguments]
    # In a git hook these would point at another repository.
    env = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    result = subprocess.run(command, capture_output=True, env=env, check=False)
    return os.fsdecode(result.stdout) if result.returncode == 0 else None


def _is_private(name: str) -> bool:
    return name in (".env", ".flaskenv") or name.startswith(".env.") or name.endswith(".env")


def find_checkout(settings: Settings) -> Checkout:
    path = Path(os.path.expanduser(settings.stack or "")).resolve()
    if not path.is_dir():
        raise SetupError(
            f"There is no folder {path}. Pass --stack the root of an installed MiroFish checkout, "
            "or the http:// address of a running one."
        )
    default_directory = "backend" if (path / "backend").is_dir() else "."
    directory = Path(settings.launch.directory or default_directory)
    if not (path / directory).is_dir() or directory.is_absolute() or ".." in directory.parts:
        raise SetupError(f"launch.directory is '{directory}'. Name a folder inside {path}.")
    if not settings.launch.command and not (path / directory / "run.py").is_file():
        raise SetupError(
            f"{path} has no backend/run.py, so it does not look like a MiroFish checkout. "
            "Pass --stack the checkout's root, or set launch.command in mirofish-contracts.toml."
        )
    python = _interpreter(path, settings.stack_python)
    program, *arguments = settings.launch.command or ("python", "run.py")
    if program in ("python", "python3"):
        program = str(python)
    elif os.sep not in program:
        search = os.pathsep.join([str(python.parent), os.environ.get("PATH", "")])
        program = shutil.which(program, path=search) or program
    return Checkout(path, python, directory, (program, *arguments))


def _interpreter(checkout: Path, named: Path | None) -> Path:
    # Never resolve the link: a venv's python is known by where it stands.
    if named:
        named = named.absolute()
        candidates = [named, named / "bin/python"]
    else:
        candidates = [checkout / venv / "bin/python" for venv in _INTERPRETERS]
    for candidate in candidates:
        if candidate.is_file() and os.access(candidate, os.X_OK):
            return candidate
    raise SetupError(
        f"The stack's interpreter is missing: there is no program {candidates[0]}. Install the "
        "stack's dependencies in a venv there, or name its Python with --stack-python."
    )
