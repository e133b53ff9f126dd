"""The routes that add and list feedback on assets, images and incidents."""

from typing import Annotated, Any, Literal

import msgspec
from fastapi import APIRouter, Query, Request, Response
from fastapi.concurrency import run_in_threadpool

from forewarn.data.feedback_labels import AlarmFeedbackKind
from forewarn.monitoring.incidents import history
from forewarn.scoring import asset_feedback, image_feedback
from forewarn.server import request_bodies
from forewarn.server.champions import ImageWatcher, TabularWatcher
from forewarn.server.responses import HttpError, build_json_response
from forewarn.server.routes.images import IMAGE_REQUEST_BODY
from forewarn.server.routes.incidents import load_served_incidents

_QueryText = Annotated[str, Query(max_length=500)]


class AssetFeedbackRequest(msgspec.Struct, forbid_unknown_fields=True):
    """Feedback on an asset's alarm. Without a `date`, it refers to the asset's last stored reading."""

    asset: str | int
    mark: AlarmFeedbackKind
    date: str | int | None = None
    part: str | None = None
    note: str | None = None
    by: str | None = None


class IncidentFeedbackRequest(msgspec.Struct, forbid_unknown_fields=True):
    """Feedback on an incident."""

    mark: Literal["acknowledged", "confirmed", "false"]
    note: str = ""
    by: str = ""


_ASSET_DECODER = msgspec.json.Decoder(AssetFeedbackRequest)
_INCIDENT_DECODER = msgspec.json.Decoder(IncidentFeedbackRequest)


def create_router(tabular_watcher: TabularWatcher, image_watcher: ImageWatcher) -> APIRouter:
    """Return the router of the feedback routes. A POST route responds after its entry is stored."""
    router = APIRouter(prefix="/api", tags=["Feedback"])
    store_uri = tabular_watcher.store_uri

    @router.get("/models/{name}/feedback")
    def get_asset_feedback(name: str, asset: _QueryText = "") -> list[dict[str, Any]]:
        """List the feedback entries of the model `name`, oldest first, filtered by `asset` unless that is empty."""
        stored_entries = asset_feedback.list_asset_feedback(store_uri, tabular_watcher.get_model(name).name)
        return [entry.to_public_dict() for entry in stored_entries if asset in ("", entry.asset)]

    @router.post(
        "/models/{name}/feedback", status_code=201, openapi_extra=_describe_json_body(AssetFeedbackRequest)
    )
    async def post_asset_feedback(name: str, request: Request) -> Response:
        """Store the `AssetFeedbackRequest` in the body for the model `name`, and return the new entry."""
        request_bodies.require_json(request)
        card = tabular_watcher.get_model(name).scorer.bundle.card
        body = request_bodies.decode_json_body(_ASSET_DECODER, await request_bodies.read_body(request))
        field_values = {
            key: str(value) for key, value in msgspec.structs.asdict(body).items() if value is not None
        }
        entry = await run_in_threadpool(
            asset_feedback.add_asset_feedback, store_uri, name, card, **field_values
        )
        return build_json_response(entry.to_public_dict(), 201)

    @router.post("/inspect/{name}/feedback", status_code=201, openapi_extra=IMAGE_REQUEST_BODY)
    async def post_image_feedback(
        name: str,
        request: Request,
        mark: _QueryText,
        image: _QueryText = "picture",
        kind: _QueryText = "",
        note: _QueryText = "",
        by: _QueryText = "",
    ) -> Response:
        """Store the image in the body with the label `mark`: `confirmed` for a defect, or `false` for none."""
        # A cross-site form can post here with the browser's credentials, but not with an image content type.
        if not request.headers.get("content-type", "").lower().startswith("image/"):
            raise HttpError(415, "Send it with a `Content-Type` such as image/jpeg.")
        model = image_watcher.get_model(name)
        data = await request_bodies.read_body(request)
        entry = await request_bodies.run_in_scoring_thread(
            lambda: image_feedback.add_image_feedback(
                store_uri, model.name, image, data, mark, kind, note, by
            )
        )
        return build_json_response(entry.to_public_dict(), 201)

    @router.post(
        "/metrics/{name}/incidents/{incident}/feedback",
        status_code=201,
        openapi_extra=_describe_json_body(IncidentFeedbackRequest),
    )
    async def post_incident_feedback(name: str, incident: str, request: Request) -> Response:
        """Store the feedback in the body for `incident`, and return the new entry."""
        request_bodies.require_json(request)
        body = request_bodies.decode_json_body(_INCIDENT_DECODER, await request_bodies.read_body(request))
        report = await run_in_threadpool(load_served_incidents, store_uri, tabular_watcher.name_filter, name)
        entry = await run_in_threadpool(
            history.add_incident_feedback, report, store_uri, incident, body.mark, body.note, body.by
        )
        return build_json_response(entry.to_public_dict(), 201)

    return router


def _describe_json_body(body_type: type[msgspec.Struct]) -> dict[str, Any]:
    """Return the OpenAPI description of a required JSON request body of `body_type`."""
    return {"requestBody": {"required": True, **request_bodies.build_openapi_content(body_type)}}
