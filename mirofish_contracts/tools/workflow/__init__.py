"""Writes a fork's GitHub workflow, and serves the Action that it runs."""
