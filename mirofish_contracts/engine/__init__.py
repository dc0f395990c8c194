"""Generates and runs scenarios, judges their histories, and shrinks what fails."""
