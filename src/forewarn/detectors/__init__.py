"""Anomaly detectors, which learn normal behavior without labels.

The modules here score windows of sensor readings, and `catalog` lists them by name. `image` scores images, and
`series` scores single time series without training.
"""
