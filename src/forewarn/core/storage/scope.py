"""A protocol for the store URI and model name, for code that must not depend on `Settings`."""

from typing import Protocol


class ModelScope(Protocol):
    """A store and a model name in it. `Settings` implements this protocol."""

    @property
    def store(self) -> str:
        """The URI of the store."""

    @property
    def name(self) -> str:
        """The model name."""
