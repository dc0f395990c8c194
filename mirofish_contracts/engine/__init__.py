"""Runs generated scenarios, judges their histories, and shrinks what fails."""
