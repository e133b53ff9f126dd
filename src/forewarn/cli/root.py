"""The `forewarn` command, and the order in which its help lists the subcommands."""

import click

from forewarn import __version__
from forewarn.cli.base import CommandGroup
from forewarn.cli.commands import (
    alerts,
    cluster,
    data,
    feedback,
    history,
    inspection,
    kubeflow,
    models,
    monitoring,
    scoring,
    series,
    server,
    store,
    training,
)

root_group = CommandGroup(
    "forewarn",
    help="Predict which machines will fail, and decide whether a new model should be deployed.",
    epilog=(
        "Exit codes: 0 success, 1 failure, 2 invalid input or usage, 3 the gate declined.\n\n"
        "\b\nShell completion (bash_source, zsh_source or fish_source):\n"
        '  eval "$(_FOREWARN_COMPLETE=bash_source forewarn)"'
    ),
    example="demo",
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    commands=[
        training.train_demo_model,
        training.write_initial_config,
        training.train_model,
        scoring.score_fleet,
        scoring.explain_asset,
        scoring.backtest_alarms,
        server.serve_models,
        monitoring.monitor_model,
        monitoring.schedule_runs,
        feedback.feedback_group,
        alerts.alerts_group,
        series.detect_anomalies,
        series.find_incidents,
        inspection.inspect_group,
        models.models_group,
        history.history_group,
        store.store_group,
        data.data_group,
        kubeflow.wait_for_run,
        kubeflow.compile_pipelines,
        cluster.cluster_group,
    ],
)
click.version_option(__version__, message="%(version)s")(root_group)
