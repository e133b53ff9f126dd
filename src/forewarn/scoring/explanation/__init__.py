"""Attribute scores to signals and features, and describe the result in text."""
