"""The reports of runs: self-contained HTML pages and JSON summaries."""
