"""Load the models that the server scores with, and reload them when a champion changes."""

import logging
import time
from contextlib import suppress
from dataclasses import dataclass
from typing import ClassVar, Self

from forewarn.detectors.image.anomaly_model import ImageAnomalyModel
from forewarn.registry.image_bundle import ImageBundle
from forewarn.registry.model_registry import AnyModelRegistry, ModelRegistry, list_model_names
from forewarn.registry.tabular_bundle import TabularBundle
from forewarn.scoring.scorer import Scorer
from forewarn.server.responses import HttpError
from forewarn.steps import describe_error

_POLL_INTERVAL_S = 1.0
_logger = logging.getLogger("forewarn")


@dataclass(frozen=True)
class ServedTabularModel:
    """A loaded version of a failure predictor or an anomaly detector."""

    bundle_type: ClassVar = TabularBundle

    name: str
    version: int
    scorer: Scorer

    @classmethod
    def load_version(cls, registry: AnyModelRegistry, version_number: int) -> Self:
        """Load and verify version `version_number`."""
        return cls(
            registry.name,
            version_number,
            Scorer(registry.load_verified_bundle(registry.get_version(version_number))),
        )


@dataclass(frozen=True)
class ServedImageModel:
    """A loaded version of an image model, with the `alert_levels` at which an image raises an alert."""

    bundle_type: ClassVar = ImageBundle

    name: str
    version: int
    model: ImageAnomalyModel
    alert_levels: tuple[str, ...]

    @classmethod
    def load_version(cls, registry: AnyModelRegistry, version_number: int) -> Self:
        """Load and verify version `version_number`."""
        bundle: ImageBundle = registry.load_verified_bundle(registry.get_version(version_number))
        return cls(registry.name, version_number, bundle.serving, bundle.card.alert_levels)


class ChampionWatcher[ModelT: (ServedTabularModel, ServedImageModel)]:
    """A cache of the champions of `model_type` that polls the store at `store_uri` for changes.

    A request fetches its model once, and a new version replaces the cached one only after `load_version` succeeds.

    Attributes:
        name_filter: The only name to serve, or None for all.
        pinned_version: A version to serve instead of the champion.
        models: The loaded models by name.
        load_errors: The reason why a champion is not being served, by name. An error of the store has the key None.
    """

    def __init__(
        self,
        model_type: type[ModelT],
        store_uri: str,
        name_filter: str | None,
        pinned_version: int | None = None,
    ) -> None:
        self.model_type: type[ModelT] = model_type
        self.store_uri = store_uri
        self.name_filter = name_filter
        self.pinned_version = pinned_version
        self.models: dict[str, ModelT] = {}
        self.load_errors: dict[str | None, str] = {}

    def get_model(self, name: str) -> ModelT:
        """Return the loaded model `name`. Raise `HttpError` 503 if it failed to load, or 404 if it is unknown."""
        if model := self.models.get(name):
            return model
        if name in self.load_errors:
            raise HttpError(503, self.load_errors[name])
        raise HttpError(
            404, f"No model named {name!r} is served. There are: {', '.join(self.models) or 'none yet'}."
        )

    def open_registry(self, name: str) -> AnyModelRegistry:
        """Return the registry of `name` for this watcher's bundle type."""
        return ModelRegistry(self.store_uri, name, self.model_type.bundle_type)

    def poll_registry(self) -> None:
        """Call `refresh_models` every `_POLL_INTERVAL_S` seconds, until the process exits."""
        while True:
            time.sleep(_POLL_INTERVAL_S)
            self.refresh_models()

    def refresh_models(self) -> None:
        """Load every champion whose version has changed, update `load_errors`, and log its new entries."""
        errors_by_name: dict[str | None, str] = {}
        try:
            names = self._list_names()
        except Exception as error:
            names = [self.name_filter] if self.name_filter else list(self.models)
            errors_by_name[None] = describe_error(error)
        for name in names:
            try:
                self._refresh_model(name)
            except Exception as error:
                errors_by_name[name] = describe_error(error)
                if name not in self.models and not self.pinned_version:
                    self._load_previous_champion(name)
        for failed_name, message in errors_by_name.items() - self.load_errors.items():
            model = self.models.get(failed_name) if failed_name else None
            suffix = f" Version {model.version} serves." if model else ""
            _logger.error("%s%s", message, suffix)
        self.load_errors = errors_by_name

    def _list_names(self) -> list[str]:
        if not self.name_filter:
            return list_model_names(self.store_uri, self.model_type.bundle_type.store_directory)
        # A pinned version has one bundle type, so its absence is not an error for the watcher of the other type.
        if (
            self.pinned_version
            and not self.models
            and not self.open_registry(self.name_filter).list_versions()
        ):
            return []
        return [self.name_filter]

    def _refresh_model(self, name: str) -> None:
        registry = self.open_registry(name)
        version = (
            registry.get_version(self.pinned_version) if self.pinned_version else registry.get_champion()
        )
        if not version:
            # A first deployment may have been withdrawn. If the store's files are missing, keep serving.
            if name in self.models and registry.list_deployment_events():
                self.models = {key: model for key, model in self.models.items() if key != name}
        elif name not in self.models or self.models[name].version != version.number:
            self._load_model(registry, version.number)

    def _load_previous_champion(self, name: str) -> None:
        """Load the version of `name` that a rollback would restore, and suppress any exception."""
        with suppress(Exception):
            registry = self.open_registry(name)
            self._load_model(registry, registry.list_deployment_events()[-1].rollback_stack[-2])

    def _load_model(self, registry: AnyModelRegistry, version_number: int) -> None:
        # Request threads iterate over the dictionary, so it is replaced instead of mutated.
        self.models = self.models | {registry.name: self.model_type.load_version(registry, version_number)}
        _logger.info("Serving %s version %d.", registry.name, version_number)


type TabularWatcher = ChampionWatcher[ServedTabularModel]
type ImageWatcher = ChampionWatcher[ServedImageModel]
