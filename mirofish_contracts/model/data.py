"""Base classes for the plain data that the suite passes around and stores."""

from pydantic import BaseModel, ConfigDict


class Value(BaseModel):
    """Immutable input. An unknown field is a mistake."""

    model_config = ConfigDict(frozen=True, extra="forbid")


class Record(BaseModel):
    """Output that is filled in as a run goes on."""
