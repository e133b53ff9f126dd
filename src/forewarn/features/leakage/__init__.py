"""Detection of target leakage: columns and events that record a failure instead of predicting it."""
