"""Tests of the stored form of the fleet spec."""

from forewarn.data.schema import FleetSpec
from forewarn.settings import Settings


def test_optional_labels_are_read_and_written_under_their_stored_key():
    spec = FleetSpec.model_validate({"no_labels": True})
    assert spec.has_optional_labels
    assert spec.with_overrides({}).model_dump(exclude_unset=True) == {"no_labels": True}


def test_trusted_columns_are_stored_and_change_the_method_digest_only_when_set():
    assert "trusted_columns" not in FleetSpec().model_dump()
    assert (
        Settings.from_flat({"fleet": FleetSpec(trusted_columns=["cost"])}).compute_method_digest()
        != Settings().compute_method_digest()
    )
