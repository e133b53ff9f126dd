"""Evaluate failure and anomaly scores, calibrate them, and select their thresholds.

This package works on arrays and tables of scores, and imports no model.
"""
