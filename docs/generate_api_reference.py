"""Print the Python API reference as Markdown. `make docs` saves it as docs/reference/python-api.md."""

import inspect
import pkgutil
import re
from annotationlib import Format
from collections.abc import Iterator

import forewarn

EXTENSION_NAMES = (
    "forewarn.components:component",
    "forewarn.pipelines.training:load_data",
    "forewarn.pipelines.training:train_and_deploy",
    "forewarn.pipelines.wiring:uncached",
    "forewarn.steps:running",
    "forewarn.steps:Step",
    "forewarn.manifests:Prepared",
    "forewarn.training.fitting:with_changed_samples",
    "forewarn.tables:read_table",
    "forewarn.models:Model",
    "forewarn.models:Detector",
)
INTRODUCTION = """\
# Python API

`make docs` generates this page from the docstrings. A parameter such as `**settings` takes any key of
[the configuration](configuration.md).
"""


def format_signature(name: str, function: object) -> str:
    """Return the signature of `function` as a Python code block."""
    signature = inspect.signature(function, annotation_format=Format.STRING)
    text = signature.format(max_width=100 - len(name), quote_annotation_strings=False)
    # The default value of a callback is a function, whose repr contains a memory address.
    text = re.sub(r"<function .*? at 0x\w+>", "...", text)
    return f"```python\n{name}{text}\n```"


def format_docstring(definition: object) -> str:
    """Return the docstring of `definition` as Markdown, with the entries of a section such as `Args:` as a list."""
    lines = []
    for line in (inspect.getdoc(definition) or "").splitlines():
        if line.endswith(":") and line[:-1].isalpha():
            lines += [line, ""]
        elif line.startswith("    ") and not line.startswith("     ") and ": " in line:
            name, _, description = line.strip().partition(": ")
            lines.append(f"- `{name}`: {description}")
        else:
            lines.append(line.replace("        ", "  ", 1))
    return "\n".join(lines)


def format_definition(qualified_name: str) -> Iterator[str]:
    """Yield the paragraphs that document the function or class `module:name`."""
    definition = pkgutil.resolve_name(qualified_name)
    yield f"### `{qualified_name.replace(':', '.')}`"
    if not inspect.isclass(definition):
        yield format_signature(definition.__name__, definition)
    yield format_docstring(definition)
    if inspect.isclass(definition):
        for name, member in vars(definition).items():
            if name.startswith("_"):
                continue
            if isinstance(member, property):
                yield f"`{name}`: {format_docstring(member)}"
            elif inspect.isroutine(member):
                yield format_signature(name, getattr(definition, name))
                yield format_docstring(getattr(definition, name))


def generate_reference() -> str:
    """Return the API reference page as Markdown."""
    paragraphs = [INTRODUCTION.rstrip(), "## The package `forewarn`"]
    for name in forewarn.__all__:
        paragraphs += format_definition(f"forewarn:{name}")
    paragraphs.append("## Names for extensions")
    for qualified_name in EXTENSION_NAMES:
        paragraphs += format_definition(qualified_name)
    return "\n\n".join(filter(None, paragraphs))


if __name__ == "__main__":
    print(generate_reference())
