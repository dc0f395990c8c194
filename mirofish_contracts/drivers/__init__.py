"""Plays the user: performs a scenario against a stack and records its history."""
