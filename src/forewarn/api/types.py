"""The argument types that the public functions share."""

import os
from collections.abc import Mapping, Sequence
from datetime import date
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd

# A local path or an s3:// URI.
PathLike = str | os.PathLike[str]
# One or more locations, a DataFrame, or DataFrames by table name. It is lazy, so that pandas is not imported.
type DataInput = PathLike | Sequence[PathLike] | pd.DataFrame | Mapping[str, pd.DataFrame]
# The location of a YAML config file, or its parsed content.
ConfigInput = PathLike | Mapping[str, Any] | None
# A date, a timestamp or a cycle number.
TimestampInput = str | date | int | None
