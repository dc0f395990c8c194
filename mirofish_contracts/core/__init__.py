"""Scenarios, histories, findings, results and settings: plain data, with no I/O."""
