"""The `forewarn models` commands."""

import json
from typing import Any

import forewarn
from forewarn.cli.base import CommandGroup, add_argument, add_option
from forewarn.cli.options import (
    VersionNumberType,
    add_alarm_policy_options,
    add_common_options,
    add_keep_threshold_option,
)

models_group = CommandGroup(
    "models", help="List, show, promote, roll back and adjust models.", example="models list"
)


@models_group.command("list", example="models list")
@add_common_options("all names")
def list_models(as_json: bool, **options: Any) -> None:
    """List model versions."""
    from forewarn.cli.output.model_cards import print_versions
    from forewarn.cli.output.terminal import print_result

    versions = json.loads(forewarn.list_models(**options).to_json(orient="records", double_precision=15))
    print_result(versions, as_json, print_versions)


@models_group.command("show", example="models show 2")
@add_argument(
    "version",
    metavar="[VERSION]",
    type=VersionNumberType(),
    required=False,
    help="The model version. Default: the champion.",
)
@add_common_options("fleet")
def show_model(as_json: bool, **options: Any) -> None:
    """Show a version's model card."""
    from forewarn.cli.output.model_cards import print_card
    from forewarn.cli.output.terminal import print_result

    print_result(forewarn.show_model(**options), as_json, print_card)


@models_group.command("promote", example="models promote 2")
@add_argument(
    "version", metavar="VERSION", type=VersionNumberType(), help="A version from `forewarn models list`."
)
@add_common_options("fleet")
def promote_version(as_json: bool, **options: Any) -> None:
    """Make a version the champion."""
    from forewarn.cli.output.model_cards import print_champion
    from forewarn.cli.output.terminal import print_result

    print_result(forewarn.promote(**options), as_json, print_champion)


@models_group.command("rollback", example="models rollback --name fleet")
@add_common_options("fleet")
def roll_back_champion(as_json: bool, **options: Any) -> None:
    """Restore the previous champion."""
    from forewarn.cli.output.model_cards import print_champion
    from forewarn.cli.output.terminal import print_result

    print_result(forewarn.rollback(**options), as_json, print_champion)


@models_group.command("adjust", example="models adjust --alarm-budget 5")
@add_common_options("fleet")
@add_option("--config", metavar="FILE", help="A YAML file with a playbook, labels or any of these options.")
@add_option("--reset", is_flag=True, help="First clear the champion's targets and costs.")
@add_alarm_policy_options
@add_keep_threshold_option
def adjust_champion(as_json: bool, **options: Any) -> None:
    """Change the champion's act threshold, costs or playbook without retraining."""
    from forewarn.cli.output.model_cards import print_adjustment
    from forewarn.cli.output.terminal import print_result

    print_result(forewarn.adjust(**options), as_json, print_adjustment)
