"""What a checkout's Python source mentions. It is searched as text, and never run."""

import re

from mirofish_contracts.stack.checkout import Checkout

_NOT_THE_PRODUCT = {"test", "tests", "docs", "examples"}
_COMMENT = re.compile(r"^[ \t]*#.*$", re.MULTILINE)
# A quoted name, as in `environ["NAME"]`, `getenv("NAME", "default")` and forks' own helpers.
_VARIABLE = re.compile(
    r"""[(\[]\s*["']([A-Z][A-Z0-9_]+)["']\s*(?:(?:,|\)\s*or)\s*["']([^"'\n]*)["'])?"""
)


class Source:
    def __init__(self, checkout: Checkout) -> None:
        self._text = "\n".join(
            _COMMENT.sub("", (checkout.path / file).read_text("utf-8", errors="replace"))
            for file in checkout.files()
            if file.suffix == ".py"
            and not file.name.startswith("test_")
            and not _NOT_THE_PRODUCT.intersection(file.parts)
        )
        self._defaults: dict[str, str] = {}
        for name, default in _VARIABLE.findall(self._text):
            self._defaults[name] = self._defaults.get(name) or default

    def imports(self, package: str) -> bool:
        return self.find(rf"^[ \t]*(?:from|import) {package}\b") is not None

    def find(self, pattern: str) -> str | None:
        found = re.search(pattern, self._text, re.MULTILINE)
        return found[0] if found else None

    def variables(self, pattern: str) -> dict[str, str]:
        """The environment variables whose whole name matches, each with its default or ""."""
        return {
            name: default for name, default in self._defaults.items() if re.fullmatch(pattern, name)
        }
