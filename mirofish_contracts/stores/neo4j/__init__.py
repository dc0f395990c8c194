"""Neo4j, or a Bolt database that stands in for it."""
