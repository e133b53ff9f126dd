"""Wrappers for all private APIs of other libraries that Forewarn calls or patches.

A new release of KFP, PySpark or Python can break these without notice. `tests/contract/test_private_api.py`
checks each target. Libraries are imported inside the functions, since callers need only one of them.
"""

import importlib.metadata
import os
import shlex
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

# With this variable set, `import kfp` skips the client and the compiler. KFP sets it in its own step commands.
KFP_RUNTIME_VARIABLE = "_KFP_RUNTIME"
# The last line of kfp.local's traceback contains this if a task exited with an error.
KFP_TASK_FAILURE_TEXT = "Inner task failed"


@dataclass(frozen=True)
class KfpStepCommand:
    """The source, arguments and function name in the shell command with which KFP runs a Python component."""

    source: str
    arguments: list[str]
    function_name: str


def parse_kfp_command(command: list[str]) -> KfpStepCommand | None:
    """Return the parts of a `command` of the form `sh -ec SCRIPT SOURCE ARGUMENTS...`, or None for another form."""
    if command[:2] != ["sh", "-ec"]:
        return None
    return KfpStepCommand(source=command[3], arguments=command[4:], function_name=command[-1])


def run_kfp_executor(module_path: str, arguments: list[str]) -> None:
    """Run a component in this process as KFP's shell command would, from the source file at `module_path`."""
    from kfp.dsl.executor_main import executor_main

    sys.argv = [sys.argv[0], "--component_module_path", module_path, *arguments]
    executor_main()


def import_kfp_without_client() -> None:
    """Import `kfp` with `KFP_RUNTIME_VARIABLE` set, which skips the import of the KFP and Kubernetes clients."""
    os.environ[KFP_RUNTIME_VARIABLE] = "true"
    import kfp  # noqa: F401

    del os.environ[KFP_RUNTIME_VARIABLE]


def set_kfp_loop_parallelism(max_workers: int) -> None:
    """Make kfp.local run up to `max_workers` iterations of a `ParallelFor` concurrently, instead of two."""
    from kfp.local.orchestrator import enhanced_dag_orchestrator as orchestrator

    class ParallelExecutor(orchestrator.ParallelExecutor):
        def __init__(self) -> None:
            self.max_workers = self.conservative_max = max_workers

    vars(orchestrator).update(ParallelExecutor=ParallelExecutor)


def intercept_kfp_commands(try_run_command: Callable[[list[str], dict[str, str]], int | None]) -> None:
    """Pass each command of kfp.local, with its environment variables, to `try_run_command`.

    `try_run_command` returns the exit code, or None to fall back to kfp.local's subprocess.
    """
    from kfp.local import subprocess_task_handler as handler

    run_subprocess = handler.run_local_subprocess

    def run_command(full_command: list[str], env_vars: dict[str, str] | None = None) -> int:
        exit_code = try_run_command(full_command, env_vars or {})
        if exit_code is None:
            return int(run_subprocess(full_command=full_command, env_vars=env_vars))
        return exit_code

    handler.run_local_subprocess = run_command


def quote_python_executable() -> None:
    """Shell-quote `sys.executable`, which kfp.local inserts into its shell commands unquoted."""
    sys.executable = shlex.quote(sys.executable)


def is_defining_kfp_pipeline() -> bool:
    """Return True while the body of a `dsl.pipeline` function is being evaluated."""
    from kfp.dsl import pipeline_context

    return pipeline_context.Pipeline.get_default_pipeline() is not None


def set_kfp_resource_requests(task: Any, cpu: str, memory: str) -> None:
    """Set the `cpu` and `memory` requests of `task` directly, without the stack inspection of KFP's setters."""
    from kfp.dsl import structures

    task.container_spec.resources = structures.ResourceSpec(cpu_request=cpu, memory_request=memory)


def cache_entry_points() -> None:
    """Replace `importlib.metadata.entry_points`, which Sail calls for every session, with a cached lookup."""
    vars(importlib.metadata).update(entry_points=importlib.metadata.entry_points().select)


def get_spark_gateway() -> Any:
    """Return the Py4J gateway to the JVM of this process's SparkContext."""
    from pyspark import SparkContext

    return SparkContext._gateway


def count_spark_executors(spark_context: Any) -> int:
    """Return the number of executors that have registered with the driver of `spark_context`."""
    # The driver has an entry too.
    return int(spark_context._jsc.sc().getExecutorMemoryStatus().size()) - 1
