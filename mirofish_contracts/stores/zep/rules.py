"""What Zep accepts. A request is refused only where a source in docs/zep.md says that Zep does."""

import re
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, AwareDatetime, BaseModel, Field

RESERVED_PROPERTIES = {
    *("uuid", "name", "name_embedding", "summary", "created_at"),
    # Zep's manual first listed one, and later the other.
    *("group_id", "graph_id"),
}
ITEMS_IN_A_BATCH = 50_000
SEARCH_RESULTS = 50
ROWS_IN_A_PAGE = 100


class ZepError(Exception):
    """An error that is sent as the response."""

    def __init__(self, status: int, message: str, retry_after: int = 0) -> None:
        super().__init__(message)
        self.status, self.retry_after = status, retry_after


def _written_in(style: str, pattern: str) -> AfterValidator:
    def check(name: str) -> str:
        if not re.fullmatch(pattern, name):
            raise ValueError(f"must be in {style} format")
        return name

    return AfterValidator(check)


def _not_reserved(name: str) -> str:
    if name in RESERVED_PROPERTIES:
        raise ValueError(f"cannot be the reserved name {name!r}")
    return name


Text = Annotated[str, Field(min_length=1)]
TypeName = Annotated[str, _written_in("PascalCase", r"[A-Z][A-Za-z0-9]*")]
EdgeName = Annotated[str, _written_in("SCREAMING_SNAKE_CASE", r"[A-Z][A-Z0-9_]*")]
DataType = Literal["text", "json", "message"]
Scalar = str | bool | float


class Property(BaseModel):
    name: Annotated[Text, AfterValidator(_not_reserved)]
    description: str
    type: Literal["Text", "Int", "Float", "Boolean"]


class EntityType(BaseModel):
    name: TypeName
    description: str
    properties: list[Property] = Field(default=[], max_length=10)


class SourceTarget(BaseModel):
    source: TypeName | None = None
    target: TypeName | None = None


class EdgeType(EntityType):
    name: EdgeName
    source_targets: list[SourceTarget] = Field(default=[], max_length=100)


class Ontology(BaseModel):
    entity_types: list[EntityType] = Field(default=[], max_length=10)
    edge_types: list[EdgeType] = Field(default=[], max_length=10)
    graph_ids: list[str] = []


class NewGraph(BaseModel):
    graph_id: Text
    name: str = ""
    description: str = ""


class EpisodeData(BaseModel):
    data: str = Field(min_length=1, max_length=10_000)
    type: DataType
    created_at: AwareDatetime | None = None
    source_description: str = ""
    metadata: dict[str, Scalar | list[Scalar]] = Field(default={}, max_length=10)


class NewEpisode(EpisodeData):
    graph_id: Text


class NewEpisodes(BaseModel):
    graph_id: Text
    episodes: list[EpisodeData] = Field(min_length=1, max_length=20)


class NewBatch(BaseModel):
    metadata: dict[str, Any] = {}


class NewItem(NewEpisode):
    kind: Literal["graph_episode"] = Field(alias="type")
    type: DataType = Field(alias="data_type")


class NewItems(BaseModel):
    items: list[NewItem] = Field(min_length=1, max_length=350)


class BatchPage(BaseModel):
    limit: int = Field(default=100, ge=1)
    cursor: int = Field(default=0, ge=0)
    status: str | None = None

    def of(self, name: str, rows: list[dict[str, Any]]) -> dict[str, Any]:
        """Returns the response that lists this page of the rows."""
        rows = [row for row in rows if self.status in (None, row["status"])]
        end = self.cursor + self.limit
        return {name: rows[self.cursor : end], "next_cursor": end if end < len(rows) else None}


class GraphPage(BaseModel):
    limit: int | None = Field(default=None, ge=1)
    cursor: str | None = None
    uuid_cursor: str | None = None
    order_by: Literal["uuid", "created_at"] = "uuid"
    direction: Literal["asc", "desc"] = "desc"


class Filters(BaseModel):
    node_labels: list[str] = []
    edge_types: list[str] = []


class Search(BaseModel):
    graph_id: Text
    query: str = Field(min_length=1, max_length=400)
    scope: Literal["edges", "nodes", "episodes"] = "edges"
    reranker: Literal["rrf", "mmr", "node_distance", "episode_mentions", "cross_encoder"] = "rrf"
    limit: int = Field(default=10, ge=1)
    search_filters: Filters = Filters()
