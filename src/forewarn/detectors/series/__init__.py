"""Anomaly detection in a single time series, without training.

The series is described, an algorithm is selected from that description, every point gets an anomaly strength, and
the sensitivity sets the strength above which a point is flagged.
"""
