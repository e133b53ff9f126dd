"""The ASGI middleware that authenticates and times every request."""

import base64
import hmac
import ipaddress
import time
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from urllib.parse import urlsplit

from fastapi import Response
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from forewarn.server.metrics import ServerMetrics
from forewarn.server.responses import build_error_response
from forewarn.server.routes.anomaly_detector import API_KEY_HEADER, PATH_PREFIX, build_unauthorized_response

_PUBLIC_PATHS = ("/v2/health/live", "/v2/health/ready")
_PROXY_HEADER_PREFIXES = ("forwarded", "x-forwarded-", "x-real-ip", "via")


@dataclass(frozen=True)
class AuthMiddleware:
    """ASGI middleware that rejects unauthorized requests and records each request's latency in `metrics`.

    A request must send `token` or, if `token` is None, be addressed to a loopback host without a proxy.
    """

    app: ASGIApp
    token: str | None
    metrics: ServerMetrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        start_time_s, status = time.perf_counter(), 500

        async def send_and_record_status(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            error_response = self._check_access(scope)
            await (error_response or self.app)(scope, receive, send_and_record_status)
        finally:
            # The label is the route's template, because actual paths have unbounded cardinality.
            route = getattr(scope.get("route"), "path", "other")
            self.metrics.observe_request(route, status, time.perf_counter() - start_time_s)

    def _check_access(self, scope: Scope) -> Response | None:
        """Return a 401 or 403 response if the request in `scope` is unauthorized, or else None."""
        if scope["path"] in _PUBLIC_PATHS:
            return None
        headers = Headers(scope=scope)
        return (
            _check_token(headers, scope["path"], self.token) if self.token else _check_local_client(headers)
        )


def _check_local_client(headers: Headers) -> Response | None:
    """Return a 403 response if `headers` has a proxy header or a non-loopback Host, or else None."""
    # A reverse proxy connects from loopback and may rewrite Host, which would open every route to its clients.
    if proxy_header := next((name for name in headers if name.startswith(_PROXY_HEADER_PREFIXES)), None):
        return build_error_response(
            403,
            f"The request has the header {proxy_header}, so it came through a proxy. Set FOREWARN_TOKEN to serve "
            "behind one.",
        )
    # This prevents DNS rebinding, by which any web page could reach the server under its own host name.
    if _is_loopback_host(headers.get("host", "localhost")):
        return None
    return build_error_response(
        403, "Without a token this server answers only to localhost. Set FOREWARN_TOKEN to use another name."
    )


def _check_token(headers: Headers, path: str, token: str) -> Response | None:
    """Return a 401 response unless `headers` has `token` in Authorization or in `API_KEY_HEADER`."""
    api_key = headers.get(API_KEY_HEADER, "").strip().encode("latin-1")
    if hmac.compare_digest(_parse_authorization(headers.get("authorization", "")) or api_key, token.encode()):
        return None
    if path.startswith(PATH_PREFIX):
        return build_unauthorized_response()
    message = "The token is missing or wrong. Send `Authorization: Bearer TOKEN`, or give it as the password."
    return build_error_response(401, message, {"WWW-Authenticate": 'Basic realm="Forewarn"'})


def _parse_authorization(authorization: str) -> bytes | None:
    """Return the bearer token or the basic authentication password in `authorization`, or None if it has neither."""
    scheme, _, credentials = authorization.partition(" ")
    if scheme.lower() == "basic":
        with suppress(ValueError):
            return base64.b64decode(credentials).partition(b":")[2]
    return credentials.strip().encode("latin-1") if scheme.lower() == "bearer" else None


@lru_cache(16)
def _is_loopback_host(host: str) -> bool:
    try:
        hostname = urlsplit(f"//{host}").hostname or ""
        return hostname == "localhost" or ipaddress.ip_address(hostname).is_loopback
    except ValueError:
        return False
