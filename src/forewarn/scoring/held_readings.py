"""Include held readings in a scoring run without committing them, and report their assets as `unknown`."""

from collections.abc import Mapping

import pyarrow as pa
import pyarrow.compute as pc

from forewarn import tables
from forewarn.history.delivery import DeliveryResult, apply_delivery
from forewarn.history.incoming import IncomingData
from forewarn.history.keyed_table import find_keys
from forewarn.history.snapshot import History
from forewarn.history.transaction import Transaction
from forewarn.scoring.delivery_messages import HELD_REASON

HELD_KEYS_SCHEMA = pa.schema({"asset": pa.string(), "time": pa.int64(), "reason": pa.string()})


def collect_hold_reasons(result: DeliveryResult, transaction: Transaction) -> dict[int, str]:
    """Return the hold reason of each held delivery in `result`, by delivery id."""
    reasons_by_delivery = {
        delivery_id: transaction.base.commits.read_record(delivery_id).hold_reason
        for delivery_id in result.held_readings
        if delivery_id != transaction.number
    }
    if result.faults_by_column:
        reasons_by_delivery[transaction.number] = "; ".join(result.faults_by_column.values())
    return reasons_by_delivery


def overlay_held_readings(
    history: History,
    incoming_data: IncomingData,
    result: DeliveryResult,
    hold_reasons: Mapping[int, str],
    *,
    start_time_s: int,
    drop_suspect_columns: bool,
    work_uri: str,
) -> tuple[History, pa.Table]:
    """Return `history` plus the held readings from `start_time_s` on, and their keys as `HELD_KEYS_SCHEMA`.

    The overlay is written to the directory `work_uri` and is never committed.
    """
    held_key_tables = [HELD_KEYS_SCHEMA.empty_table()]
    overlay = Transaction(history, history.state.config, work_uri)
    held_rows = overlay.create_table("readings")
    for delivery_id, table in result.held_readings.items():
        is_current_delivery = delivery_id == history.version
        suspect_columns = (
            list(result.faults_by_column)
            if is_current_delivery
            else history.commits.read_record(delivery_id).held_columns
        )
        for rows in table.scan_segments(
            table.select_segments(start_time_s), condition=pc.field("time") >= start_time_s
        ):
            reasons = pa.repeat(f"{HELD_REASON}: {hold_reasons[delivery_id]}", len(rows))
            held_key_tables.append(rows.select(["asset", "time"]).append_column("reason", reasons))
            if drop_suspect_columns:
                rows = rows.drop_columns([name for name in suspect_columns if name in rows.column_names])
            held_rows.insert_rows(rows)
    apply_delivery(overlay, IncomingData(held_rows.list_uris(), incoming_data.columns))
    return overlay.build_snapshot(), pa.concat_tables(held_key_tables)


def mark_held_rows(assessed_rows: pa.Table, held_keys: pa.Table, action: str) -> pa.Table:
    """Return `assessed_rows` with level `unknown`, the hold reason and `action` in scored rows of `held_keys`."""
    if not (len(held_keys) and len(assessed_rows)):
        return assessed_rows
    key_indices = find_keys(assessed_rows, held_keys)
    is_held = pc.and_(pa.array(key_indices >= 0), assessed_rows["score"].is_valid())
    values_by_column = {
        "level": "unknown",
        "reasons": held_keys["reason"].take(key_indices.clip(0)),
        "action": action,
    }
    values_by_column |= {name: "" for name in ("signal", "part") if name in assessed_rows.column_names}
    return tables.set_columns(
        assessed_rows,
        {name: pc.if_else(is_held, value, assessed_rows[name]) for name, value in values_by_column.items()},
    )
