"""Turns a function into a route: its parameters are the checked input, its result the `data`."""

import functools
import inspect
import json
import random
import traceback
from collections.abc import Callable
from typing import Annotated, Any, Literal, TypeVar

from flask import Flask, Response, jsonify, request
from pydantic import BaseModel, Field, ValidationError, create_model
from werkzeug.exceptions import HTTPException

from reference.defects import Defect, active
from reference.errors import Refused, StackError, reason_for
from reference.store import Json

Text = Annotated[str, Field(min_length=1)]
Count = Annotated[int, Field(ge=0)]
Positive = Annotated[int, Field(ge=1)]
Seconds = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Platform = Literal["reddit", "twitter"]
Switch = Literal["true", "false"]

Handler = TypeVar("Handler", bound=Callable[..., Any])

_CONSTANT_NOTICE = {
    "notice": "Thanks!",
    "fallback_enabled": True,
    "max_failures": 3,
    "coverage": 1.0,
    "error_count": "0",
}

app = Flask("reference", static_folder="page", static_url_path="/page")
app.config["MAX_CONTENT_LENGTH"] = 50 << 20
app.url_map.merge_slashes = False

DEFECTS = {
    "crashes-on-bad-body": Defect(
        "api.no-server-error", "A body that is not a JSON object gives a server error."
    ),
    "accepts-invalid-input": Defect(
        "api.rejects-invalid", "An invalid optional value is dropped instead of refused."
    ),
    "leaks-traceback": Defect("api.no-internals", "Error responses carry a traceback."),
}


def route(
    line: str, *, reads: Literal["json", "form", "url"] | None = None
) -> Callable[[Handler], Handler]:
    """Registers a handler for `METHOD /path`. By default a POST reads JSON, and others the URL."""
    method, template = line.split(" ")
    source = reads or ("json" if method == "POST" else "url")

    def register(handler: Handler) -> Handler:
        def view(**segments: str) -> Response:
            if source == "json":
                given = _json_body()
            else:
                given = (request.form if source == "form" else request.args).to_dict()
            result = handler(**_checked(handler, given | segments, strict=source == "json"))
            return result if isinstance(result, Response) else jsonify(_envelope(result))

        rule = template.replace("{", "<").replace("}", ">")
        app.add_url_rule(rule, line, view, methods=[method])
        return handler

    return register


def _envelope(data: Any) -> Json:
    if isinstance(data, dict) and active("own-status-names"):
        if data.get("runner_status") == "failed":
            data = data | {"runner_status": "crashed"}
        elif data.get("status") == "failed" and "task_type" in data:
            data = data | {"status": "errored"}
    if isinstance(data, dict) and active("constant-notice"):
        data = data | _CONSTANT_NOTICE | {"request_tag": "".join(random.choices("uvwxyz", k=12))}
    return {"success": True, "data": data}


def download(name: str, text: str, mimetype: str) -> Response:
    headers = {"Content-Disposition": f"attachment; filename={name}"}
    return Response(text, mimetype=mimetype, headers=headers)


def _json_body() -> Json:
    try:
        body = json.loads(request.get_data()) if request.is_json else None
    except (ValueError, RecursionError):
        body = None
    if not isinstance(body, dict) and not active("crashes-on-bad-body"):
        raise Refused("The body is not a JSON object. Send one, as application/json.")
    return dict(body.items())  # type: ignore[union-attr]


@functools.cache
def _input_model(handler: Callable[..., Any]) -> type[BaseModel]:
    fields: dict[str, Any] = {
        name: (
            parameter.annotation,
            ... if parameter.default is parameter.empty else parameter.default,
        )
        for name, parameter in inspect.signature(handler).parameters.items()
    }
    return create_model(handler.__name__, **fields)


def _checked(handler: Callable[..., Any], given: Json, *, strict: bool) -> Json:
    model = _input_model(handler)
    try:
        return dict(model.model_validate(given, strict=strict))
    except ValidationError as error:
        problem = error.errors()[0]
    name = str(problem["loc"][0])
    if active("accepts-invalid-input") and not model.model_fields[name].is_required():
        return _checked(handler, {key: given[key] for key in given.keys() - {name}}, strict=strict)
    raise Refused(f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}.")


@app.errorhandler(Exception)
def _failure(error: Exception) -> tuple[Response, int]:
    if isinstance(error, HTTPException):
        reason, status = str(error.description), error.code or 500
    else:
        reason, status = reason_for(error), error.status if isinstance(error, StackError) else 500
    body = {"success": False, "error": reason}
    if active("leaks-traceback"):
        body["traceback"] = "".join(traceback.format_exception(error))
    return jsonify(body), status
