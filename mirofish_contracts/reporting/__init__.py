"""The gate's rule, baselines, the report folder, and the writers of each report format."""

from typing import Any


def __getattr__(name: str) -> Any:
    # Only pytest_plugin/failed_start.py still imports this from here.
    if name != "write_reports":
        raise AttributeError(name)
    from mirofish_contracts.reporting.writers import write_reports

    return write_reports
