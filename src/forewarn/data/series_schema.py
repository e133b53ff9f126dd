"""The configured and the resolved column roles of a table of time series."""

from typing import Annotated, Any

from pydantic import BeforeValidator

from forewarn.core.records import Record
from forewarn.core.time import Duration
from forewarn.data.schema import ColumnName

MAX_ABSOLUTE_VALUE = 1e100
# A dimension with one of these names gets an underscore appended in the output.
RESULT_COLUMN_NAMES = (
    "time",
    "measure",
    "value",
    "score",
    "is_anomaly",
    "expected",
    "lower",
    "upper",
    "severity",
    "kind",
)


def _split_column_names(names: Any) -> Any:
    return [name for name in names.split(",") if name.strip()] if isinstance(names, str) else names


_ColumnNames = Annotated[tuple[ColumnName, ...], BeforeValidator(_split_column_names)]


class SeriesColumnConfig(Record):
    """The configured column roles of a table of time series. A role that is None is inferred.

    Attributes:
        averaged: The measures that are aggregated by their mean instead of their sum.
        step: The interval over which rows are aggregated.
        query: A table name or SELECT statement, if the data is a database URL.
    """

    time_column: ColumnName | None = None
    measures: _ColumnNames | None = None
    dimensions: _ColumnNames | None = None
    averaged: _ColumnNames = ()
    step: Duration | None = None
    query: str | None = None


class SeriesColumnRoles(Record):
    """The role of each used column in a table of time series.

    Attributes:
        time: The time column, or None if the row order serves as the time.
        time_of_day: A column whose values complete the dates in `time`.
        has_timestamps: Whether `time` holds dates or timestamps instead of a counter.
    """

    time: str | None
    time_of_day: str | None
    has_timestamps: bool
    measures: list[str]
    dimensions: list[str]

    @property
    def column_names(self) -> list[str]:
        """The names of all columns that have a role."""
        return [*filter(None, (self.time, self.time_of_day)), *self.dimensions, *self.measures]
