"""Statistical tests for drift between a model's reference sample and current readings. `detection` runs them."""
