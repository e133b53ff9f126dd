"""Terminal formatting of command results."""
