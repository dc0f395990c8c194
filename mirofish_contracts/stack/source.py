"""What a checkout's Python source mentions. It is searched as text, and never run."""

import re
from pathlib import Path

from mirofish_contracts.stack.checkout import Checkout

_NOT_THE_PRODUCT = {"test", "tests", "docs", "examples"}
_COMMENT = re.compile(r"^[ \t]*#.*$", re.MULTILINE)
_IMPORT = r"^[ \t]*(?:from|import) {}\b"
# A quoted name, as in `environ["NAME"]`, `getenv("NAME", "default")` and forks' own helpers.
_VARIABLE = re.compile(
    r"""[(\[]\s*["']([A-Z][A-Z0-9_]+)["']\s*(?:(?:,|\)\s*or)\s*["']([^"'\n]*)["'])?"""
)


class Source:
    def __init__(self, checkout: Checkout) -> None:
        self.files = {
            file: _COMMENT.sub("", (checkout.path / file).read_text("utf-8", errors="replace"))
            for file in checkout.files()
            if file.suffix == ".py"
            and not file.name.startswith("test_")
            and not _NOT_THE_PRODUCT.intersection(file.parts)
        }
        self._text = "\n".join(self.files.values())
        self._defaults: dict[str, str] = {}
        for name, default in _VARIABLE.findall(self._text):
            self._defaults[name] = self._defaults.get(name) or default

    def texts(self) -> list[str]:
        return list(self.files.values())

    def imports(self, package: str) -> bool:
        return self.find(_IMPORT.format(package)) is not None

    def importers(self, package: str) -> list[Path]:
        importing = re.compile(_IMPORT.format(package), re.MULTILINE)
        return [file for file, text in self.files.items() if importing.search(text)]

    def find_beside(self, package: str, pattern: str) -> str | None:
        """Searches only in and below the folders of the scripts that import the package.

        If no file that imports it is a script, all of those files count.
        """
        users = self.importers(package)
        scripts = [file for file in users if "__main__" in self.files[file]]
        folders = {file.parent for file in scripts or users}
        near = (text for file, text in self.files.items() if folders.intersection(file.parents))
        return _first(pattern, "\n".join(near))

    def find(self, pattern: str) -> str | None:
        return _first(pattern, self._text)

    def variables(self, pattern: str) -> dict[str, str]:
        """Returns the environment variables whose name matches, each with its default or ""."""
        return {name: v for name, v in self._defaults.items() if re.fullmatch(pattern, name)}


def _first(pattern: str, text: str) -> str | None:
    found = re.search(pattern, text, re.MULTILINE)
    return found[0] if found else None
