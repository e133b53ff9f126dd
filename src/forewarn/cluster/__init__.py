"""Install Forewarn on Kubernetes, and check the health of an installation."""

from pathlib import Path

# The Dockerfile, the manifests and their inputs are package data, so that an installed wheel can create a cluster.
RESOURCE_DIRECTORY = Path(__file__).with_name("kit")
