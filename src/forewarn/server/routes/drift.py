"""The routes that return a fleet's latest monitoring result and its report."""

from fastapi import APIRouter, Response
from fastapi.responses import HTMLResponse

from forewarn.core.storage import layout
from forewarn.monitoring.result_log import read_latest_monitoring_result
from forewarn.monitoring.results import MonitoringResult
from forewarn.server.champions import TabularWatcher
from forewarn.server.responses import HttpError, build_json_response
from forewarn.server.routes.versions import read_report_page


def create_router(watcher: TabularWatcher) -> APIRouter:
    """Return the router of the drift routes."""
    router = APIRouter(prefix="/api/models", tags=["Fleet"])

    def require_latest_result(name: str) -> MonitoringResult:
        result = read_latest_monitoring_result(watcher.store_uri, watcher.get_model(name).name)
        if not result:
            raise HttpError(404, f"There is no drift report yet. Run `forewarn monitor --name {name}`.")
        return result

    @router.get("/{name}/drift")
    def get_drift_result(name: str) -> Response:
        """Return the latest result of `forewarn monitor` for the model `name`, in the format of drift.json."""
        return build_json_response(require_latest_result(name).model_dump(mode="json"))

    @router.get("/{name}/drift/report", response_class=HTMLResponse)
    def get_drift_report(name: str) -> Response:
        """Return the HTML report of the latest monitoring result."""
        run_directory = layout.get_run_directory(watcher.store_uri, require_latest_result(name).run_id)
        return read_report_page(f"{run_directory}/drift.html")

    return router
