"""Entry point of `python -m forewarn`."""

import sys

from forewarn.cli import run

sys.exit(run())
