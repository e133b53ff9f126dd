"""The task-specific algorithms, which `forewarn.tasks` composes with Spark jobs and reports."""
