"""Learn from recorded failures to predict which assets will fail within a horizon."""
