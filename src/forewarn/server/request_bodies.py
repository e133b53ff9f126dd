"""Read, limit and decode request bodies, and describe them in the OpenAPI document.

Bodies are decoded with msgspec, because Pydantic would take longer to validate a batch than the model to score it.
"""

import asyncio
import re
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated, Any

import msgspec
from fastapi import Query, Request

from forewarn.server.responses import HttpError

MAX_BODY_BYTES = 32 << 20
MAX_ROW_COUNT = 100_000
SCHEMA_REFERENCE_TEMPLATE = "#/components/schemas/{name}"

QueryText = Annotated[str, Query(max_length=500)]

# One thread can parse while the other runs the model. More would only use memory and contend for the GIL.
_SCORING_POOL = ThreadPoolExecutor(2)


async def read_body(request: Request) -> bytes:
    """Return the body of `request`, or raise `HttpError` if it is compressed, truncated or over `MAX_BODY_BYTES`."""
    if request.headers.get("content-encoding", "identity") != "identity":
        raise HttpError(415, "The body is compressed. Send it without Content-Encoding.")
    received_size, chunks = 0, []
    declared_size = int(request.headers.get("content-length", 0))
    while max(received_size, declared_size) <= MAX_BODY_BYTES:
        message = await request.receive()
        if message["type"] == "http.disconnect":
            raise HttpError(400, "The client disconnected before the body was complete.")
        chunks.append(message.get("body", b""))
        received_size += len(chunks[-1])
        if received_size <= MAX_BODY_BYTES and not message.get("more_body"):
            return b"".join(chunks)
    raise HttpError(
        413, f"The body is over the limit of {MAX_BODY_BYTES >> 20} MiB. Send fewer rows at a time."
    )


def require_json(request: Request) -> None:
    """Raise `HttpError` unless the content type of `request` is JSON.

    This protects routes that write to the store from cross-site request forgery: a form on another site can post
    with the browser's credentials, but not with that content type.
    """
    if request.headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
        raise HttpError(415, "Send the body with `Content-Type: application/json`.")


async def run_in_scoring_thread[T](function: Callable[[], T]) -> T:
    """Return the result of calling `function` in `_SCORING_POOL`, so that it does not block the event loop."""
    return await asyncio.get_running_loop().run_in_executor(_SCORING_POOL, function)


def decode_json_body[T](decoder: msgspec.json.Decoder[T], body: bytes) -> T:
    """Return `body` decoded by `decoder`, or raise `HttpError` with the cause."""
    try:
        return decoder.decode(body)
    except msgspec.ValidationError as error:
        raise HttpError(422, f"{error}. /docs describes the body.") from None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        if match := re.search(rb"[\[,:]\s*(NaN|-?Infinity)\b", body):
            raise HttpError(
                400, f"{match[1].decode()} is not a valid JSON number. Send null for a missing value."
            ) from None
        raise HttpError(400, f"The body is not JSON in UTF-8: {error}.") from None
    except RecursionError:
        raise HttpError(400, "The body is nested too deeply. /docs describes it.") from None


def check_row_count(row_count: int) -> None:
    """Raise `HttpError` 413 if `row_count` exceeds `MAX_ROW_COUNT`."""
    if row_count > MAX_ROW_COUNT:
        raise HttpError(
            413, f"{row_count:,} rows are over the limit of {MAX_ROW_COUNT:,}. Send fewer at a time."
        )


def build_openapi_operation(request_type: type, response_type: type) -> dict[str, Any]:
    """Return the `openapi_extra` of a route whose bodies are the structs `request_type` and `response_type`."""
    return {
        "requestBody": {"required": True, **build_openapi_content(request_type)},
        "responses": {"200": build_openapi_content(response_type)},
    }


def build_openapi_content(body_type: type) -> dict[str, Any]:
    """Return the OpenAPI `content` entry that refers to the schema of `body_type`."""
    return {
        "content": {
            "application/json": {
                "schema": {"$ref": SCHEMA_REFERENCE_TEMPLATE.format(name=body_type.__name__)}
            }
        }
    }
