"""Alert rules, one module for each source. A rule maps the alert state to the next state and an optional alert."""
