"""A fleet's history: keyed tables of readings, events and assets with last-write-wins semantics.

A commit is a numbered record that is created by compare-and-swap and references immutable Parquet segments. A reader
uses one commit, and an interrupted writer leaves only unreferenced files.
"""
