"""The routes that the driver calls and the contracts read back from a history."""

HEALTH = "GET /health"
UPLOAD = "POST /api/graph/ontology/generate"
PROJECT = "GET /api/graph/project/{project_id}"
DELETE_PROJECT = "DELETE /api/graph/project/{project_id}"
BUILD = "POST /api/graph/build"
BUILD_TASK = "GET /api/graph/task/{task_id}"
GRAPH = "GET /api/graph/data/{graph_id}"
DELETE_GRAPH = "DELETE /api/graph/delete/{graph_id}"
CREATE = "POST /api/simulation/create"
PREPARE = "POST /api/simulation/prepare"
PREPARE_TASK = "POST /api/simulation/prepare/status"
SIMULATION = "GET /api/simulation/{simulation_id}"
PROFILES = "GET /api/simulation/{simulation_id}/profiles"
CONFIG = "GET /api/simulation/{simulation_id}/config"
START = "POST /api/simulation/start"
STOP = "POST /api/simulation/stop"
RUN_STATUS = "GET /api/simulation/{simulation_id}/run-status"
ACTIONS = "GET /api/simulation/{simulation_id}/actions"
INTERVIEW = "POST /api/simulation/interview"
ENVIRONMENT = "POST /api/simulation/env-status"
CLOSE = "POST /api/simulation/close-env"
GENERATE_REPORT = "POST /api/report/generate"
REPORT_TASK = "POST /api/report/generate/status"
REPORT = "GET /api/report/{report_id}"
REPORT_PROGRESS = "GET /api/report/{report_id}/progress"
DELETE_REPORT = "DELETE /api/report/{report_id}"
CHAT = "POST /api/report/chat"

# Status values, by what they claim.
SUCCEEDED = ("completed", "ready", "graph_completed")
LIVE = ("starting", "running", "stopping")
ENDED = ("completed", "failed", "stopped")
