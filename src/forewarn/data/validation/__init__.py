"""Data validation: ingestion checks, daily checks, failure coverage, column profiles and value limits."""
