"""Sends requests that an OpenAPI file describes to things that the suite has seeded."""
