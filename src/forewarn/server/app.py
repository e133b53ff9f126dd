"""Assemble the ASGI application from the routers, the static files and the middleware."""

import msgspec
from fastapi import FastAPI
from fastapi.staticfiles import StaticFiles
from fastapi_offline import FastAPIOffline
from starlette.types import ASGIApp

from forewarn import __version__
from forewarn.server import anomaly_schemas, tensors
from forewarn.server.champions import ImageWatcher, TabularWatcher
from forewarn.server.metrics import ServerMetrics
from forewarn.server.middleware import AuthMiddleware
from forewarn.server.request_bodies import SCHEMA_REFERENCE_TEMPLATE, build_openapi_content
from forewarn.server.responses import ErrorResponse, register_error_handlers
from forewarn.server.routes import (
    anomaly_detector,
    drift,
    feedback,
    fleet,
    images,
    incidents,
    inference,
    operations,
    readings,
    versions,
)

# FastAPI does not discover msgspec structs, so these are added to the OpenAPI document explicitly.
_BODY_TYPES = (
    tensors.InferenceRequest,
    tensors.InferenceResponse,
    readings.ScoreRequest,
    readings.ScoreResponse,
    feedback.AssetFeedbackRequest,
    feedback.IncidentFeedbackRequest,
    *anomaly_schemas.BODY_TYPES,
    ErrorResponse,
)


def create_app(
    tabular_watcher: TabularWatcher, image_watcher: ImageWatcher, metrics: ServerMetrics, token: str | None
) -> ASGIApp:
    """Return the ASGI application that serves the models of `tabular_watcher` and `image_watcher`.

    If `token` is None, it accepts only local clients.
    """
    error_responses = {"4XX": {"description": "Names the cause", **build_openapi_content(ErrorResponse)}}
    app = FastAPIOffline(title="Forewarn", version=__version__, redoc_url=None, responses=error_responses)
    register_error_handlers(app)
    for router in (
        inference.create_router(tabular_watcher, image_watcher, metrics),
        readings.create_router(tabular_watcher, metrics),
        fleet.create_router(tabular_watcher),
        drift.create_router(tabular_watcher),
        feedback.create_router(tabular_watcher, image_watcher),
        anomaly_detector.create_router(),
        images.create_router(image_watcher, metrics),
        versions.create_router(tabular_watcher, "/api/models"),
        versions.create_router(image_watcher, "/api/inspect"),
        incidents.create_router(tabular_watcher.store_uri, tabular_watcher.name_filter),
        operations.create_router(metrics),
    ):
        app.include_router(router)
    app.mount("/page", StaticFiles(directory=operations.PAGE_DIRECTORY))
    _extend_openapi(app, requires_token=bool(token))
    return AuthMiddleware(inference.add_fast_path(app, tabular_watcher, metrics), token, metrics)


def _extend_openapi(app: FastAPI, *, requires_token: bool) -> None:
    """Add the schemas of `_BODY_TYPES` and, if `requires_token`, bearer authentication to `app.openapi()`."""
    document = app.openapi()
    components = document.setdefault("components", {})
    _, schemas = msgspec.json.schema_components(_BODY_TYPES, ref_template=SCHEMA_REFERENCE_TEMPLATE)
    components.setdefault("schemas", {}).update(schemas)
    if requires_token:
        components["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        document["security"] = [{"token": []}]
