"""Property-based contract tests for MiroFish and its forks. Extensions import from `.extend`."""

from pathlib import Path

_PACKAGE = Path(__file__).parent
SUITE_ROOT = _PACKAGE / "suite" if (_PACKAGE / "suite").is_dir() else _PACKAGE.parent
"""The folder of the contracts, strategies, tests and reference stack, installed or checked out."""
