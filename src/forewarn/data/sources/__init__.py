"""Data sources: find the files of a fleet and read their tables as untyped Arrow batches."""
