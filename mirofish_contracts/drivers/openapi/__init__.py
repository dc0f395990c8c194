"""Sends the requests that an OpenAPI file describes, with the ids of seeded fixtures."""
