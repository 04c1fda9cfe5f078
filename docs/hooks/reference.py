"""Fills the marked places of the reference from the code."""

import json

import typer.main

import viewcast
from viewcast.cli import build_app
from viewcast.cli.listing import SECTIONS

HELP_WIDTH = 78


def command_help(command, path: str) -> str:
    """A heading and the help of one command, and then of each command below it."""
    context = command.context_class(command, info_name=path, terminal_width=HELP_WIDTH)
    below = getattr(command, "commands", {})
    return f"### {path}\n\n```text\n{command.get_help(context)}\n```\n\n" + "".join(
        command_help(child, f"{path} {name}") for name, child in below.items()
    )


def commands() -> str:
    by_name = typer.main.get_command(build_app()).commands
    parts = []
    for heading, names in SECTIONS.items():
        parts.append(f"## {heading}\n\n")
        parts += [command_help(by_name[name], f"viewcast {name}") for name in names]
    return "".join(parts)


def exported_names() -> str:
    functions_first = sorted(viewcast.__all__, key=str.swapcase)
    return "".join(f"::: {getattr(viewcast, name).__module__}.{name}\n" for name in functions_first)


def presets() -> str:
    from viewcast.models.diffvp.model import DiffVP
    from viewcast.models.mda import Mda

    lines = ["Each preset makes these changes to the defaults below and to those of `Preset`.\n"]
    for model, network in {"diffvp": DiffVP, "mda": Mda}.items():
        for name, preset in network.presets.items():
            changes = preset.model_dump(exclude_defaults=True)
            settings = changes.pop("config", {}) | changes
            listed = ", ".join(f"`{key}={json.dumps(value)}`" for key, value in settings.items())
            lines.append(f"- **{model}, {name}:** {listed}")
    return "\n".join(lines)


FILLERS = {"commands": commands, "exported names": exported_names, "presets": presets}


def on_page_markdown(markdown: str, page, **_) -> str:
    if page.file.src_uri.startswith("reference/"):
        for place, fill in FILLERS.items():
            if f"<!-- {place} -->" in markdown:
                markdown = markdown.replace(f"<!-- {place} -->", fill())
    return markdown
