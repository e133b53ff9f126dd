"""Download and simulate Backblaze Drive Stats."""
