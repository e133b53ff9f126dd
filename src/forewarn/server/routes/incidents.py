"""The route that returns the incidents in a table of metrics."""

from fastapi import APIRouter

from forewarn.monitoring.incidents import history
from forewarn.monitoring.incidents.records import IncidentReport
from forewarn.server.responses import HttpError
from forewarn.settings import resolve_settings


def create_router(store_uri: str, name_filter: str | None) -> APIRouter:
    """Return the router of the incident route, which serves only the name `name_filter` unless that is None."""
    router = APIRouter(prefix="/api/metrics", tags=["Anomalies"])

    @router.get("/{name}/incidents")
    def get_incidents(name: str) -> IncidentReport:
        """Return the report of the latest run of `forewarn incidents` for `name`."""
        return load_served_incidents(store_uri, name_filter, name)

    return router


def load_served_incidents(store_uri: str, name_filter: str | None, name: str) -> IncidentReport:
    """Return the latest incident report of `name`. Raise `HttpError` 404 if none exists or `name_filter` differs."""
    if name_filter in (None, name):
        validated_name = resolve_settings({}, {"name": name}).name
        if report := history.load_latest_incident_report(store_uri, validated_name):
            return report
    raise HttpError(
        404, f"No incidents are stored under {name!r}. Run `forewarn incidents` with that --name."
    )
