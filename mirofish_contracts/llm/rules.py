"""The rules by which providers refuse a request. `presets.py` says who has which."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from mirofish_contracts.core.json_values import mapping, rows
from mirofish_contracts.core.script import ERROR_WORD
from mirofish_contracts.llm.reply import Failure
from mirofish_contracts.llm.wire.chat_request import ChatRequest, wants_json_object

Rule = Callable[[ChatRequest], Failure | None]
"""Returns the error if a request, in any protocol, breaks the rule."""

_SHARED_PARAMETERS = """metadata model moderation parallel_tool_calls prompt_cache_key
    prompt_cache_options prompt_cache_retention safety_identifier service_tier store stream
    stream_options temperature tool_choice tools top_logprobs top_p user"""
_OPENAI_PARAMETERS = {
    "chat": f"""{_SHARED_PARAMETERS} audio frequency_penalty function_call functions logit_bias
    logprobs max_completion_tokens max_tokens messages modalities n prediction presence_penalty
    reasoning_effort response_format seed stop verbosity web_search_options""".split(),
    "responses": f"""{_SHARED_PARAMETERS} access_programs background background_options
    context_management conversation image include input instructions max_output_tokens
    max_tool_calls previous_response_id prompt reasoning storage_routing text truncation""".split(),
}
_FEWEST_OUTPUT_TOKENS = 16


def first_broken(rules: Iterable[Rule], request: ChatRequest) -> Failure | None:
    return next(filter(None, (rule(request) for rule in rules)), None)


def accepts(parameter: str, is_valid: Callable[[float], bool], message: str) -> Rule:
    """The parameter, if it is given, is a valid number."""

    def rule(request: ChatRequest) -> Failure | None:
        value = request.body.get(parameter)
        if value is None or (type(value) in (int, float) and is_valid(value)):
            return None
        return Failure(message, code="invalid_value", parameter=parameter)

    return rule


def within(parameter: str, lowest: float, highest: float, message: str = "") -> Rule:
    usual = f"Invalid '{parameter}': expected a number from {lowest} to {highest}."
    return accepts(parameter, lambda value: lowest <= value <= highest, message or usual)


def reply_cap(highest: float) -> tuple[Rule, ...]:
    return within("max_tokens", 1, highest), within("max_completion_tokens", 1, highest)


def fewest_output_tokens(request: ChatRequest) -> Failure | None:
    if request.protocol != "responses" or not 0 < request.reserved < _FEWEST_OUTPUT_TOKENS:
        return None
    message = (
        "Invalid 'max_output_tokens': integer below minimum value. Expected a value >= "
        f"{_FEWEST_OUTPUT_TOKENS}, but got {request.reserved} instead."
    )
    return Failure(message, code="integer_below_min_value", parameter="max_output_tokens")


def offered_tool(request: ChatRequest) -> Failure | None:
    choice, offered = request.body.get("tool_choice"), request.tools
    function = mapping(choice).get("function")
    missing = isinstance(function, dict) and function.get("name") not in offered
    # Only chat completions refuse a choice that asks for nothing.
    harmless = (None, "none") if request.protocol == "chat" else (None, "none", "auto")
    # Tools that are no functions, such as web search, are lost in translation.
    if missing or (choice not in harmless and not (offered or request.sent.get("tools"))):
        message = "Invalid value for 'tool_choice': it needs a tool that 'tools' does not specify."
        return Failure(message, parameter="tool_choice")
    return None


def known_parameters(request: ChatRequest) -> Failure | None:
    """Other vendors' protocols reach OpenAI through a gateway, which renames the parameters."""
    known = _OPENAI_PARAMETERS.get(request.protocol, request.sent)
    unknown = ", ".join(sorted(request.sent.keys() - set(known)))
    return Failure(f"Unrecognized request argument supplied: {unknown}") if unknown else None


def reasoning_parameters(request: ChatRequest) -> Failure | None:
    body = request.body
    if request.protocol == "chat" and body.get("max_tokens") is not None:
        message = (
            "Unsupported parameter: 'max_tokens' is not supported with this model. "
            "Use 'max_completion_tokens' instead."
        )
        return Failure(message, code="unsupported_parameter", parameter="max_tokens")
    fixed = {"temperature": 1, "top_p": 1, "frequency_penalty": 0, "presence_penalty": 0}
    for name, default in fixed.items():
        if body.get(name) not in (None, default):
            message = (
                f"Unsupported value: '{name}' does not support {body[name]} with this model. "
                f"Only the default ({default}) value is supported."
            )
            return Failure(message, code="unsupported_value", parameter=name)
    return None


def strict_schemas(request: ChatRequest) -> Failure | None:
    """A strict response format or tool closes every object, and requires all of its properties."""
    is_responses = request.protocol == "responses"
    wanted = mapping(mapping(request.body.get("response_format")).get("json_schema"))
    if wanted.get("strict") and (flaw := _first_flaw(wanted.get("schema"))):
        message = f"Invalid schema for response_format '{wanted.get('name')}': {flaw}"
        if is_responses:
            return Failure(message, code="invalid_json_schema", parameter="text.format.schema")
        return Failure(message, parameter="response_format")
    for index, tool in enumerate(rows(request.body.get("tools"))):
        function = mapping(tool.get("function"))
        schema = function.get("parameters")
        if function.get("strict") and schema and (flaw := _first_flaw(schema)):
            message = f"Invalid schema for function '{function.get('name')}': {flaw}"
            parameter = f"tools[{index}]{'' if is_responses else '.function'}.parameters"
            return Failure(message, code="invalid_function_parameters", parameter=parameter)
    return None


def _first_flaw(schema: Any) -> str:
    root = mapping(schema)
    if root.get("type") != "object" and "$ref" not in root:
        return "schema must be a JSON Schema of 'type: \"object\"'."
    return next((f"In context={path}, {flaw}" for path, flaw in _flaws(root, ())), "")


def _flaws(schema: dict[str, Any], path: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], str]]:
    kind, required = schema.get("type"), schema.get("required")
    kinds = kind if isinstance(kind, list) else [kind]
    if "object" in kinds and schema.get("additionalProperties") is not False:
        yield path, "'additionalProperties' is required to be supplied and to be false."
    for name in mapping(schema.get("properties")):
        if not isinstance(required, list) or name not in required:
            demand = "to be supplied and to be an array including every key in properties"
            yield path, f"'required' is required {demand}. Missing '{name}'."
    if "array" in kinds and "items" not in schema:
        yield path, "array schema missing items."
    if "oneOf" in schema:
        yield path, "'oneOf' is not permitted."
    for keyword in ("properties", "$defs", "definitions"):
        for name, inner in mapping(schema.get(keyword)).items():
            yield from _flaws(mapping(inner), (*path, keyword, name))
    for index, inner in enumerate(rows(schema.get("anyOf"))):
        yield from _flaws(inner, (*path, "anyOf", str(index)))
    if items := mapping(schema.get("items")):
        yield from _flaws(items, (*path, "items"))


def no_json_mode(request: ChatRequest) -> Failure | None:
    text = "'response_format' of type 'json_object' is not supported with this model."
    failure = Failure(f"Invalid parameter: {text}", parameter="response_format")
    return failure if wants_json_object(request.body) else None


def schema_or_text(request: ChatRequest) -> Failure | None:
    # LM Studio's error is a string, where others have an object.
    message = f"'response_format.type' must be 'json_schema' or 'text' ({ERROR_WORD})"
    return Failure(message, body={"error": message}) if wants_json_object(request.body) else None


def no_null_content(request: ChatRequest) -> Failure | None:
    """Only Ollama's translation of chat completions refuses it."""
    has_null = any(m.get("content") is None and not m.get("tool_calls") for m in request.messages)
    is_refused = has_null and request.protocol == "chat"
    return Failure("invalid message content type: <nil>") if is_refused else None


def no_empty_input(request: ChatRequest) -> Failure | None:
    if isinstance(texts := request.body["input"], list) and "" in texts:
        return Failure("'$.input' is invalid: it cannot hold an empty string.", parameter="input")
    return None


def batches_of_ten(request: ChatRequest) -> Failure | None:
    if isinstance(texts := request.body["input"], list) and len(texts) > 10:
        limit = "it should not be larger than 10.: input.contents"
        message = f"Value error, batch size is invalid, {limit}"
        return Failure(message, type="InvalidParameter", code="InvalidParameter")
    return None
