"""Prints the JSON Schema of `report.json`, which is published as `docs/report.schema.json`."""

import json
from typing import Any

from mirofish_contracts.core.results import FORMAT, RunReport


def report_schema() -> dict[str, Any]:
    schema = RunReport.model_json_schema()
    # The model fills these in as a run goes on, but a written report always has them.
    schema["required"] = ["format", "stack", "seed", "contracts"]
    schema["$defs"]["ContractResult"]["required"] = ["verdict", "examples", "violations"]
    schema["properties"]["format"] = {"const": FORMAT}
    schema["title"] = "mirofish-contracts report"
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}


if __name__ == "__main__":
    print(json.dumps(report_schema(), indent=2))
