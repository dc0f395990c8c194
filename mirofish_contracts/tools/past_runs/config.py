"""Reads a simulation's configuration without trusting its shape."""

from typing import Any

from mirofish_contracts.core.json_values import mapping, rows
from mirofish_contracts.core.script import HOURS, MINUTES
from mirofish_contracts.core.text import number

Config = dict[str, Any]


def clock_in(config: Config) -> Config:
    return mapping(config.get("time_config"))


def agents_in(config: Config) -> list[Config]:
    return rows(config.get("agent_configs"))


def rounds_in(config: Config) -> float | None:
    """The rounds that its hours and minutes come to, if it gives both."""
    hours, minutes = (number(clock_in(config).get(field)) for field in (HOURS, MINUTES))
    return hours * 60 / minutes if hours is not None and minutes else None
