"""Tests of complete `forewarn incidents` runs."""

import sqlite3
from contextlib import closing

import pandas as pd
import pytest
import requests

from forewarn import alerts
from forewarn.api.incidents import INCIDENT_RESULT_NAMES
from forewarn.api.outputs import prepare_output_directory
from forewarn.core import storage
from support.harness import run_cli, run_cli_in_process, start_server
from support.sales_metrics import scale_metric, simulate_sales
from support.webhook_receiver import start_receiver

pytestmark = pytest.mark.slow


@pytest.fixture
def sales_with_drop():
    return scale_metric(simulate_sales(110), 0.5, 117, region="east", product="seals")


def test_incident_from_database_is_served_and_accepts_feedback(sales_with_drop, tmp_path):
    with closing(sqlite3.connect(tmp_path / "shop.db")) as database:
        sales_with_drop.to_sql("sales", database, index=False)
    store_option = ("--store", tmp_path / "store")
    result = run_cli(
        "incidents", "sqlite:///shop.db", "--query", "sales", "--out", "out", *store_option, cwd=tmp_path
    )
    assert result.returncode == 0, result.stderr
    assert "1 incident\n" in result.stdout
    output_names = sorted(path.name for path in (tmp_path / "out").iterdir())
    assert output_names == ["anomalies.csv", "incidents.html", "incidents.json"]
    assert not storage.list_files(f"{tmp_path}/store/work")
    with start_server(tmp_path / "store") as url:
        incidents_url = f"{url}/api/metrics/metrics/incidents"
        (incident,) = requests.get(incidents_url, timeout=30).json()["incidents"]
        response = requests.post(
            f"{incidents_url}/{incident['id']}/feedback", json={"mark": "confirmed"}, timeout=30
        )
        assert response.status_code == 201
        assert requests.get(incidents_url, timeout=30).json()["incidents"][0]["mark"] == "confirmed"
        assert requests.get(f"{url}/api/metrics/other/incidents", timeout=30).status_code == 404
    assert incident["id"] in run_cli_in_process("feedback", "list", *store_option).stdout


def test_undelivered_alert_fails_command_after_results_are_written(sales_with_drop, tmp_path, monkeypatch):
    sales_with_drop.to_csv(tmp_path / "sales.csv", index=False)
    with start_receiver() as webhook:
        webhook.default_response = (403, {}, 0)
        monkeypatch.setenv(alerts.WEBHOOK_URL_VARIABLE, webhook.url)
        result = run_cli_in_process(
            "incidents", tmp_path / "sales.csv", "--store", tmp_path / "store", "--out", tmp_path
        )
    assert result.returncode == 1
    assert "alerts are undelivered (1)" in result.stderr
    assert "1 incident\n" in result.stdout
    assert prepare_output_directory(tmp_path, INCIDENT_RESULT_NAMES, tmp_path) == str(tmp_path)
    assert len(pd.read_csv(tmp_path / "anomalies.csv")) >= 3
