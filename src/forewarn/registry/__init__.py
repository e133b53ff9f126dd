"""Model bundles, their versions, the champion pointer, the gate and deployment."""
