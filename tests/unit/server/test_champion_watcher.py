"""Tests of `ChampionWatcher`, which follows the champion pointers of tabular and image models."""

import pytest

from forewarn.core import storage
from forewarn.registry.model_registry import ModelRegistry
from forewarn.server.champions import ChampionWatcher, ServedImageModel, ServedTabularModel
from support.stored_formats import unpack_store


@pytest.fixture
def registry(tmp_path):
    """Return the registry of `fleet`, whose champion is version 2."""
    return ModelRegistry(unpack_store(tmp_path), "fleet")


def refresh_versions(watcher):
    watcher.refresh_models()
    return {name: model.version for name, model in watcher.models.items()}


def test_watcher_follows_rollback(registry):
    watcher = ChampionWatcher(ServedTabularModel, registry.store_uri, "fleet")
    assert refresh_versions(watcher) == {"fleet": 2}
    registry.roll_back_champion()
    assert refresh_versions(watcher) == {"fleet": 1}


def test_watcher_loads_only_its_model_type(registry):
    assert refresh_versions(ChampionWatcher(ServedImageModel, registry.store_uri, None)) == {"pictures": 1}


def test_pinned_version_of_other_model_type_is_no_error(registry):
    watcher = ChampionWatcher(ServedImageModel, registry.store_uri, "fleet", pinned_version=1)
    assert (refresh_versions(watcher), watcher.load_errors) == ({}, {})


def test_watcher_falls_back_to_previous_champion_if_bundle_is_damaged(registry):
    storage.write_bytes(registry.get_bundle_uri(registry.get_champion().sha256), b"PK")
    watcher = ChampionWatcher(ServedTabularModel, registry.store_uri, "fleet")
    assert refresh_versions(watcher) == {"fleet": 1}
    assert "version 2" in watcher.load_errors["fleet"]
