"""Incident detection in metrics by dimension: a table is split into many series, whose anomalies are grouped."""
