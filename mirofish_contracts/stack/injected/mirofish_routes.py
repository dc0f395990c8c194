"""Lets the suite ask a Flask backend for its routes, and for what a handler reads of a request.

Only requests that carry one of the two headers are affected.
"""

import contextlib
import inspect
import json
from collections.abc import Iterator
from typing import Any

LIST_HEADER, ASKED_HEADER = "X-Mirofish-Contracts-Routes", "X-Mirofish-Contracts-Asked"
_TYPES = {bool: "boolean", int: "integer", float: "number", str: "string", list: "array"}
_MOST_PARAMETERS = 40


def patch_flask(module: Any) -> Iterator[None]:
    yield
    flask = module.Flask
    preprocess, process = flask.preprocess_request, flask.process_response

    def preprocess_request(app: Any, *arguments: Any) -> Any:
        request = module.request._get_current_object()
        if request.headers.get(LIST_HEADER):
            return app.response_class(json.dumps({LIST_HEADER: _routes(app)}))
        if request.headers.get(ASKED_HEADER):
            _watch(request)
        return preprocess(app, *arguments)

    def process_response(app: Any, *arguments: Any) -> Any:
        response, request = process(app, *arguments), module.request
        if asked := request.environ.get(ASKED_HEADER):
            handler = app.view_functions.get(request.endpoint)
            found = [each | {"choices": _choices(handler, each)} for each in asked.values()]
            response.headers[ASKED_HEADER] = json.dumps(found[:_MOST_PARAMETERS])
        return response

    flask.preprocess_request, flask.process_response = preprocess_request, process_response


def _routes(app: Any) -> list[list[str]]:
    return [
        [method, rule.rule]
        for rule in app.url_map.iter_rules()
        for method in sorted(set(rule.methods or ["GET"]) - {"HEAD", "OPTIONS"})
    ]


def _watch(request: Any) -> None:
    """Makes the request's query, form, files and JSON body record the keys that are looked up."""
    asked: dict[tuple[str, str], dict[str, Any]] = {}
    request.environ[ASKED_HEADER], plain = asked, type(request)

    def watched(values: Any, location: str) -> Any:
        def note(name: Any, default: Any = None, kind: Any = None) -> None:
            is_plain = type(default) in _TYPES and len(repr(default)) < 80
            default = json.loads(json.dumps(default, default=str)) if is_plain else None
            found = {"name": str(name)[:80], "location": location, "default": default}
            found["type"] = _TYPES.get(kind or type(default), "")
            asked.setdefault((location, found["name"]), found)

        class Watched(type(values)):  # type: ignore[misc]
            def get(self, key: Any, default: Any = None, *more: Any, **options: Any) -> Any:
                note(key, default, next(iter([*more, *options.values()]), None))
                return super().get(key, default, *more, **options)

            def getlist(self, key: Any, *more: Any, **options: Any) -> Any:
                note(key)
                return super().getlist(key, *more, **options)

            def __getitem__(self, key: Any) -> Any:
                note(key)
                return super().__getitem__(key)

            def __contains__(self, key: Any) -> Any:
                note(key)
                return super().__contains__(key)

            def items(self, *more: Any, **options: Any) -> Any:
                note("*")
                return super().items(*more, **options)

        return Watched(values)

    def lazily(name: str, location: str) -> property:
        return property(lambda self: watched(getattr(super(Request, self), name), location))

    class Request(plain):  # type: ignore[misc, valid-type]
        args, form, files = lazily("args", "query"), lazily("form", "form"), lazily("files", "file")

        def get_json(self, *arguments: Any, **options: Any) -> Any:
            body = super().get_json(*arguments, **options)
            return watched(body, "body") if type(body) is dict else body

    request.__class__ = Request


def _choices(handler: Any, parameter: dict[str, Any]) -> list[str]:
    """The words of a collection that the handler uses, and that holds the parameter's default."""
    with contextlib.suppress(AttributeError, ValueError):
        handler = inspect.unwrap(handler)
        code = handler.__code__
        for each in (*code.co_consts, *map(handler.__globals__.get, code.co_names)):
            is_collection = type(each) in (tuple, list, set, frozenset, dict) and 1 < len(each) < 9
            is_words = is_collection and all(type(word) is str for word in each)
            if is_words and parameter["default"] in list(each):
                return sorted(each)
    return []
