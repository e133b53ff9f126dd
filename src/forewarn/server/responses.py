"""JSON responses and error handling. Every error body is `{"error": "..."}`, as in the Open Inference protocol."""

from typing import Any

import msgspec
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from forewarn.core.errors import ForewarnError, InputError


class HttpError(Exception):
    """An error that is returned to the client with the HTTP status code `status`."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class ErrorResponse(msgspec.Struct):
    """The body of an error response."""

    error: str


def build_json_response(content: Any, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    """Return a response whose body is `content` encoded as JSON."""
    return Response(msgspec.json.encode(content), status, headers, "application/json")


def build_error_response(status: int, message: str, headers: dict[str, str] | None = None) -> Response:
    """Return an `ErrorResponse` with `message` as JSON, with the HTTP status code `status`."""
    return build_json_response(ErrorResponse(replace_surrogates(message)), status, headers)


def replace_surrogates(text: str) -> str:
    """Return `text` with lone surrogates replaced, because they cannot be encoded as UTF-8."""
    return text.encode(errors="replace").decode()


def register_error_handlers(app: FastAPI) -> None:
    """Register handlers on `app` that convert expected exceptions into error responses."""

    async def handle_error(request: Request, error: Exception) -> Response:
        if isinstance(error, HttpError):
            return build_error_response(error.status, str(error))
        if isinstance(error, HTTPException):
            return build_error_response(
                error.status_code, f"{error.detail}. /docs lists the routes.", dict(error.headers or {})
            )
        if isinstance(error, RequestValidationError):
            first_error = error.errors()[0]
            location = " parameter ".join(map(str, first_error["loc"]))
            return build_error_response(422, f"The {location} is invalid: {first_error['msg']}.")
        return build_error_response(422 if isinstance(error, InputError) else 503, str(error))

    for error_type in (HttpError, HTTPException, RequestValidationError, ForewarnError, OSError):
        app.add_exception_handler(error_type, handle_error)
