"""Learn the normal behavior of sensor windows, without failure labels."""
