"""The built-in fleet specs, one YAML file each, and the simulators and downloaders of their data."""
