"""The context of a pipeline run, its plan, and the lifecycle of its work directory."""
