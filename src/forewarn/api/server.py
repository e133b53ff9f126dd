"""Run the model server."""

from pathlib import Path

from forewarn.api.names import open_any_registry
from forewarn.api.types import PathLike
from forewarn.core.errors import InputError
from forewarn.core.storage import resolve_uri
from forewarn.detectors.config import DEFAULT_INSPECTION_NAME
from forewarn.settings import resolve_settings


def serve(
    *,
    name: str | None = None,
    version: int | None = None,
    store: PathLike | None = None,
    host: str = "127.0.0.1",
    port: int = 8000,
    workers: int = 1,
    follow: PathLike | None = None,
) -> None:
    """Serve the champion of `name`, or of every model in `store` if `name` is None, until interrupted.

    Args:
        name: The only model name to serve.
        version: The version to serve instead of the champion.
        store: The store's directory or s3:// prefix.
        host: The address to listen on. A non-loopback address requires FOREWARN_TOKEN.
        port: The port to listen on, or 0 for an ephemeral port.
        workers: The number of worker processes.
        follow: A local directory whose new images are scored by the image model `name`.
    """
    from forewarn.server.supervisor import run_server

    settings = resolve_settings({}, {"name": name, "store": store})
    if follow:
        from forewarn.registry.image_bundle import open_image_registry

        if not Path(follow).expanduser().is_dir():
            raise InputError(
                f"--follow {follow} is not a local directory. Name the one that the camera writes to.",
                code="invalid_location",
            )
        if f"{settings.store}/".startswith(f"{resolve_uri(follow)}/"):
            raise InputError(
                f"--follow {follow} contains the store, whose heat maps it would inspect. Move one of them.",
                code="output_is_input",
            )
        name = name or DEFAULT_INSPECTION_NAME
        open_image_registry(settings.store, name).get_version_or_champion(version)
    elif version:
        registry = open_any_registry(name, store)
        name = registry.name
        registry.get_version(version)
    run_server(settings.store, name, version, host, port, workers, resolve_uri(follow) if follow else "")
