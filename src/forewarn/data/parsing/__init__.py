"""Parsers for columns of numbers and times, in the formats that spreadsheets and loggers export."""
