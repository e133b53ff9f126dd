"""Monitoring of a deployed model: drift, sensor faults, data checks, observed outcomes and the resulting verdict."""
