"""The implementation of the public functions, which `forewarn/__init__.pyi` exports."""
