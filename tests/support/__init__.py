"""Helpers that the tests share: synthetic data, servers on loopback, and the pipeline harness."""
