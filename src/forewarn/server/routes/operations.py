"""The routes of the web page and of the Prometheus metrics."""

from pathlib import Path

from fastapi import APIRouter, Response
from fastapi.responses import FileResponse
from prometheus_client import CONTENT_TYPE_LATEST

from forewarn.server.metrics import ServerMetrics

PAGE_DIRECTORY = Path(__file__).parent.with_name("page")
_CONTENT_SECURITY_POLICY = "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'"


def create_router(metrics: ServerMetrics) -> APIRouter:
    """Return the router of /metrics and of the page."""
    router = APIRouter(tags=["Operations"])

    @router.get("/metrics", response_class=Response)
    async def get_prometheus_metrics() -> Response:
        """Return the server's metrics in the Prometheus text format."""
        return Response(metrics.render_exposition(), media_type=CONTENT_TYPE_LATEST)

    @router.get("/", include_in_schema=False)
    async def get_index_page() -> Response:
        """Return the HTML of the web page."""
        headers = {"Content-Security-Policy": _CONTENT_SECURITY_POLICY}
        return FileResponse(PAGE_DIRECTORY / "index.html", headers=headers)

    return router
