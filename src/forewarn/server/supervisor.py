"""Bind the listening sockets, start a worker process for each, and supervise the workers."""

import ipaddress
import os
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import ExitStack

from forewarn.core.errors import ForewarnError, InputError

_WORKER_MODULE = "forewarn.server.worker"
_MIN_TOKEN_LENGTH = 16
_MAX_WORKER_COUNT = 64
_POLL_INTERVAL_S = 0.2


def run_server(
    store_uri: str,
    name: str | None,
    version: int | None,
    host: str,
    port: int,
    worker_count: int,
    watched_directory: str | None,
) -> None:
    """Run `worker_count` workers until this process is terminated, and print the URL once all are ready.

    A worker finishes its requests and exits when its standard input closes, so none outlives this process.

    Raises:
        ForewarnError: A worker exited.
    """
    if not 1 <= worker_count <= _MAX_WORKER_COUNT:
        raise InputError(
            f"--workers cannot be {worker_count}: give from 1 to {_MAX_WORKER_COUNT}, at most one for each core.",
            code="invalid_value",
        )
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    token = os.environ.get("FOREWARN_TOKEN", "").strip()
    with ExitStack() as stack:
        listeners = [
            stack.enter_context(listener) for listener in _bind_sockets(host, port, token, worker_count)
        ]
        metrics_directory = stack.enter_context(tempfile.TemporaryDirectory(prefix="forewarn-"))
        environment = os.environ | {
            "FOREWARN_TOKEN": token,
            "PROMETHEUS_MULTIPROC_DIR": metrics_directory,
            # Requests already run concurrently, and BLAS threads would only contend with them.
            "OPENBLAS_NUM_THREADS": "1",
        }
        workers = []
        for index, listener in enumerate(listeners):
            # Only the first worker watches the directory, so that each image is inspected once.
            directory = watched_directory if index == 0 else None
            arguments = [store_uri, name or "", str(version or 0), directory or ""]
            workers.append(stack.enter_context(_start_worker(listener, arguments, environment)))
        if all(worker.stdout and worker.stdout.readline() for worker in workers):
            address, bound_port = listeners[0].getsockname()[:2]
            url_host = f"[{address}]" if ":" in address else address
            print(f"http://{url_host}:{bound_port}", flush=True)
        while all(worker.poll() is None for worker in workers):
            time.sleep(_POLL_INTERVAL_S)
        raise ForewarnError(
            "A worker process of the server exited, possibly for lack of memory. Start the server again.",
            code="worker_exited",
        )


def _start_worker(
    listener: socket.socket, arguments: list[str], environment: dict[str, str]
) -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        [sys.executable, "-P", "-m", _WORKER_MODULE, str(listener.fileno()), *arguments],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=environment,
        pass_fds=[listener.fileno()],
        start_new_session=True,
    )


def _bind_sockets(host: str, port: int, token: str, socket_count: int) -> list[socket.socket]:
    """Validate `token`, and return `socket_count` sockets that listen on `host` and `port` with SO_REUSEPORT.

    Each worker has a separate socket, because on a shared one a single worker would accept a burst of connections.
    """
    if token and len(token) < _MIN_TOKEN_LENGTH:
        raise InputError(
            f"FOREWARN_TOKEN is too short. Use {_MIN_TOKEN_LENGTH} characters or more, as from `openssl rand -hex 16`.",
            code="invalid_value",
        )
    if not 0 <= port < 2**16:
        raise InputError(f"--port cannot be {port}: give one from 0 to 65535.", code="invalid_value")
    try:
        family, _, _, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        if not token and not ipaddress.ip_address(address[0]).is_loopback:
            raise InputError(
                f"--host {host} is open to other machines, so the server needs a token. Set FOREWARN_TOKEN, for "
                "example to the output of `openssl rand -hex 16`.",
                code="missing_token",
            )
        # Without `reuse_port`, binding fails if the port is in use, even by another Forewarn server.
        with socket.create_server(address, family=family) as probe_socket:
            address = probe_socket.getsockname()
        return [
            socket.create_server(address, family=family, backlog=2048, reuse_port=True)
            for _ in range(socket_count)
        ]
    except OSError as error:
        raise InputError(
            f"--host {host} with --port {port} cannot be used: {error.strerror}. Choose another.",
            code="address_unavailable",
        ) from None
