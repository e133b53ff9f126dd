"""The data layer: sources, parsing, the fleet spec, cleaning, validation, splitting and sampling."""
