"""Compute scores, levels, reasons and actions from a bundle and its input, without Spark."""
