"""The user's installed checkout. It is only ever read."""

import contextlib
import functools
import os
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from mirofish_contracts.core.errors import SetupError
from mirofish_contracts.core.settings import Settings

_NEVER_COPIED = {".git", ".venv", "node_modules", "__pycache__"}
# These usually hold the user's data or packages, but a fork may give its source such a name.
_DATA_FOLDERS = {"uploads", "logs", "venv"}
# What MiroFish stores under `uploads`. Some forks have committed theirs.
_STORED_RUNS = {"projects", "simulations", "reports"}
_CODE = {".py", ".pyi", ".so", ".sh", ".js", ".mjs", ".cjs", ".jsx", ".ts", ".tsx", ".vue"}
_CODE |= {".css", ".scss", ".less"}
_RESOURCES = {".json", ".yaml", ".yml", ".toml", ".ini", ".cfg", ".conf", ".sql", ".cypher"}
_RESOURCES |= {".html", ".svg", ".j2", ".jinja", ".jinja2"}
_VENVS = (".venv", "backend/.venv", "venv", "backend/venv")


@dataclass(frozen=True)
class Checkout:
    path: Path
    python: Path
    directory: Path
    """Where the backend starts, relative to `path`."""
    command: tuple[str, ...]

    def files(self) -> list[Path]:
        """Returns its source files, relative to `path`, without ignored files or user data."""
        tracked = self._listed("--cached")
        tops = [*tracked, *self._listed("--others", "--exclude-standard")] or [Path()]
        is_excluded = functools.cache(self._is_excluded)
        found = (
            file
            for top in dict.fromkeys(tops)
            if not any(map(is_excluded, top.parents[:-1]))
            for file in self._files_under(top)
        )
        return [file for file in found if file in tracked or not self._may_be_data(file)]

    def _listed(self, *options: str) -> dict[Path, None]:
        names = self._git("ls-files", "-z", *options).split("\0")
        return dict.fromkeys(Path(name) for name in names if name)

    def _is_excluded(self, folder: Path) -> bool:
        """Whether nothing in the folder is copied, even if git tracks it."""
        path = self.path / folder
        if folder.name in _NEVER_COPIED or _is_python_environment(path):
            return True
        stores = (Path("uploads"), Path("backend/uploads"), self.directory / "uploads")
        return folder.parent in stores and folder.name in _STORED_RUNS and not _is_package(path)

    def _may_be_data(self, file: Path) -> bool:
        """Whether it is in a folder named like a data folder, and is not code or its resource."""
        folder = next((each for each in file.parents if each.name in _DATA_FOLDERS), None)
        if folder is None or file.suffix in _CODE:
            return False
        is_source = _is_package(self.path / folder) or "src" in folder.parts
        return not (is_source and file.suffix in _RESOURCES)

    def modification_times(self) -> dict[Path, int]:
        times = {}
        for file in self.files():
            # An editor may be replacing it just now.
            with contextlib.suppress(FileNotFoundError):
                times[file] = (self.path / file).stat().st_mtime_ns
        return times

    def _files_under(self, relative: Path) -> list[Path]:
        path = self.path / relative
        if relative.name in _NEVER_COPIED or _is_env_file(relative.name):
            return []
        if not path.is_dir():
            return [relative] if path.is_file() else []
        is_loop = path.is_symlink() and path.parent.resolve().is_relative_to(path.resolve())
        if is_loop or self._is_excluded(relative):
            return []
        names = sorted(os.listdir(path))
        return [file for name in names for file in self._files_under(relative / name)]

    def copy_to(self, root: Path) -> None:
        """Copies its source. Links become files, so that nothing writes into the checkout."""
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
        """Returns its commit, and whether tracked files differ from it."""
        changes = self._git("status", "--porcelain", "--untracked-files=no")
        return self._git("rev-parse", "HEAD").strip() or None, bool(changes)


def git(folder: Path, *arguments: str) -> str | None:
    """Runs git in the folder. Returns its output, or None if it fails."""
    if not shutil.which("git"):
        return None
    command = ["git", "--no-optional-locks", "-C", str(folder), *arguments]
    # In a git hook these would point at another repository.
    env = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    result = subprocess.run(command, capture_output=True, env=env, check=False)
    return os.fsdecode(result.stdout) if result.returncode == 0 else None


def _is_package(folder: Path) -> bool:
    return os.path.isfile(folder / "__init__.py")


def _is_python_environment(folder: Path) -> bool:
    contents = ["pyvenv.cfg", "conda-meta"]
    if folder.name == "venv":
        contents += ["bin/python", "bin/activate"]
    return any(os.path.lexists(folder / name) for name in contents)


def _is_env_file(name: str) -> bool:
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
    # Never resolve the link: Python finds its venv by the link's location.
    candidates = [checkout / venv / "bin/python" for venv in _VENVS]
    if named:
        candidates = [named.absolute(), named.absolute() / "bin/python"]
    for candidate in candidates:
        if candidate.is_file() and os.access(candidate, os.X_OK):
            return candidate
    raise SetupError(
        f"The stack's interpreter is missing: there is no program {candidates[0]}. Install the "
        "stack's dependencies in a venv there, or name its Python with --stack-python."
    )
