"""The base class of the typed records that steps exchange and the store holds."""

from collections.abc import Mapping
from typing import Any, Self

from pydantic import BaseModel, ConfigDict


class Record(BaseModel):
    """An immutable model that is serialized as JSON and rejects unknown keys."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        protected_namespaces=(),
        allow_inf_nan=False,
        # A field's alias is its key in stored files.
        validate_by_name=True,
        serialize_by_alias=True,
    )

    def model_copy(self, *, update: Mapping[str, Any] | None = None, deep: bool = False) -> Self:
        """Return a copy with the fields in `update` replaced. Raise TypeError if a key of `update` is not a field."""
        if unknown_fields := set(update or ()) - set(type(self).model_fields):
            raise TypeError(f"{type(self).__name__} has no fields {sorted(unknown_fields)}.")
        return super().model_copy(update=update, deep=deep)
