# The gate with a real Neo4j in place of the embedded database. This project has not run it.
name: Contracts on Neo4j

on:
  pull_request:

permissions:
  contents: read

jobs:
  gate:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    services:
      neo4j:
        image: neo4j:5.26
        env:
          NEO4J_AUTH: neo4j/throw-away
        ports: ["7687:7687"]
        options: >-
          --health-cmd "cypher-shell -u neo4j -p throw-away 'RETURN 1'"
          --health-interval 5s --health-retries 30
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
          fetch-depth: 2

      # Your fork's own install steps go here. The ui contracts need the frontend's dependencies too.

      - name: Point the suite at the service
        run: |
          cat >>mirofish-contracts.toml <<'END'

          [neo4j]
          uri = "bolt://127.0.0.1:7687"
          password = "throw-away"
          END

      - uses: OWNER/mirofish-contracts@main
        with:
          baseline: mirofish-baseline.json
