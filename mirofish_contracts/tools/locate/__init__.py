"""Finds the lines of the checkout that a violation most likely comes from."""

from mirofish_contracts.tools.locate.locator import Locator, sources_of

__all__ = ["Locator", "sources_of"]
