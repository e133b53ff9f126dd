"""The routes that list a model's versions and return their reports, for tabular and image models alike."""

from typing import Annotated, Any

from fastapi import APIRouter, Path, Response
from fastapi.responses import HTMLResponse

from forewarn.core import storage
from forewarn.registry.model_registry import is_adjusted
from forewarn.reports.adjusted import render_adjusted_report
from forewarn.server.champions import ImageWatcher, TabularWatcher
from forewarn.server.responses import HttpError

_SANDBOX_HEADERS = {"Content-Security-Policy": "sandbox"}


def create_router(watcher: TabularWatcher | ImageWatcher, prefix: str) -> APIRouter:
    """Return the version routes for the models of `watcher`, below the path `prefix`."""
    router = APIRouter(prefix=prefix, tags=["Versions"])

    @router.get("/{name}/versions")
    def list_versions(name: str) -> list[dict[str, Any]]:
        """List the versions of the model `name` with their model cards, newest first."""
        registry = watcher.open_registry(watcher.get_model(name).name)
        statuses = registry.get_statuses()
        return [
            {
                "version": version.number,
                "status": statuses[version.number],
                "act_chosen": version.card.act_chosen,
                "evaluated_on": version.card.evaluated_on,
                **version.card.model_dump(mode="json", exclude={"fleet", "locations"}),
            }
            for version in reversed(registry.list_versions())
        ]

    @router.get("/{name}/versions/{version}/report", response_class=HTMLResponse)
    def get_version_report(name: str, version: Annotated[int, Path(ge=1, le=10**9)]) -> Response:
        """Return the HTML report of version `version` of the model `name`."""
        registry = watcher.open_registry(watcher.get_model(name).name)
        model_version = registry.get_version(version)
        if is_adjusted(model_version):
            page = render_adjusted_report(registry.name, version, registry.load_bundle(model_version))
            return HTMLResponse(page, headers=_SANDBOX_HEADERS)
        return read_report_page(registry.get_report_uri(model_version.card.run_id))

    return router


def read_report_page(uri: str) -> Response:
    """Return the HTML report at `uri` in a run's directory, sandboxed. Raise `HttpError` 404 if it is missing."""
    try:
        return HTMLResponse(storage.read_bytes(uri), headers=_SANDBOX_HEADERS)
    except FileNotFoundError:
        raise HttpError(404, f"The report of run {uri.split('/')[-2]} is not in the store.") from None
