"""Train, evaluate and release models. Task-specific code is in the subpackage `tasks`."""
