"""Joins the suite to the harness, which provides the `explore` fixture and the reports."""

from mirofish_contracts.plugin import activate


def pytest_configure(config):
    activate(config)
