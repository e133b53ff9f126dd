"""Convert daily CSV files to Parquet with Polars, as an approximate lower bound on the time of any ingest.

python benchmarks/polars_peer.py DIRECTORY OUT
"""

import sys
from pathlib import Path

import polars as pl

TEXT_COLUMNS = ("date", "serial_number", "model")

for path in sorted(Path(sys.argv[1]).glob("*.csv")):
    with path.open(newline="") as file:
        header = file.readline()
    schema = {name: pl.String if name in TEXT_COLUMNS else pl.Float64 for name in header.strip().split(",")}
    rows = pl.read_csv(path, schema=schema, eol_char=header[-1])
    rows.write_parquet(Path(sys.argv[2], f"{path.stem}.parquet"), compression="snappy")
