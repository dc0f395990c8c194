"""Joins the suite to the harness, which provides the `explore` fixture and the reports."""

from mirofish_contracts.pytest_plugin import activate, add_suite_options


def pytest_addoption(parser):
    add_suite_options(parser)


def pytest_configure(config):
    activate(config)
