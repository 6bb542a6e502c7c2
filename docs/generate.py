"""Writes the reference from the code: python docs/generate.py

The tables between `<!-- name -->` and `<!-- end -->` in configuration.md and commands.md are replaced, and
lakemark.schema.json is written whole.
"""

import json
import re
from functools import cache
from pathlib import Path

import typer.main

from lakemark.cli.app import app
from lakemark.config import foundry, incremental
from lakemark.config.schema import file_schema
from lakemark.config.sources import SourceConfig

DOCS = Path(__file__).parent
TYPE_WORDS = {"string": "text", "integer": "whole number", "number": "number", "boolean": "`true`, `false`"}
schema = cache(file_schema)


def table(headers, rows):
    lines = [headers, ["---"] * len(headers), *rows]
    return "\n".join("| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |" for line in lines)


def code(words):
    return ", ".join(f"`{word}`" for word in words)


def form(field):
    if "anyOf" in field:
        forms = [one for one in field["anyOf"] if one.get("type") != "null" and "Variable" not in str(one)]
        return " or ".join(dict.fromkeys(map(form, forms)))
    if "enum" in field:
        return code(field["enum"])
    if "title" in field:
        return field["title"]
    if field.get("type") == "array":
        return "list"
    if field.get("type", "object") == "object":
        values = field.get("additionalProperties")
        return f"column: {form(values)}" if isinstance(values, dict) and "enum" in values else "mapping"
    if isinstance(field["type"], list):
        return "value" if "boolean" in field["type"] else "text"
    return TYPE_WORDS[field["type"]]


def keys(name, leave_out=()):
    definition = schema() if name == "top" else schema()["$defs"][name]
    rows = []
    for key, field in definition["properties"].items():
        if key in leave_out or key in foundry.KEYS or "const" in field:
            continue
        meaning, _, default = field["description"].partition(" Default: ")
        if "default" in field:
            default = code([json.dumps(field["default"]).strip('"')])
        if key in definition.get("required", ()):
            default = "required"
        rows.append([f"`{key}`", form(field), meaning, default.removesuffix(".")])
    return table(["Key", "Value", "Meaning", "Default"], rows)


def command(words, about):
    if hasattr(about, "commands"):
        return [part for name, inner in about.commands.items() for part in command([*words, name], inner)]
    usage, rows = [*words], []
    for parameter in about.params:
        if parameter.param_type_name == "argument":
            name = parameter.metavar + ("..." if parameter.nargs == -1 else "")
            usage.append(name if parameter.required else f"[{name}]")
        elif parameter.name in ("config", "json"):
            usage += ["[--json]"] * (parameter.name == "json")
            continue
        else:
            name = f"{parameter.opts[0]} {parameter.metavar or ''}".strip()
        default = f" Default: `{parameter.default}`." if parameter.default else ""
        rows.append([f"`{name}`", parameter.help + default])
    text = "\n\n".join(" ".join(paragraph.split()) for paragraph in about.help.split("\n\n"))
    text = re.sub(r"\w+__\w+(\(.*?\))?|lakemark\.\w+|\b_\w+|--\w+", r"`\g<0>`", text)
    heading = f"### {' '.join(words[1:])}"
    return [heading, f"`{' '.join(usage)}`", text, table(["Argument", "Meaning"], rows)]


def block(name):
    match name.split():
        case ["commands"]:
            return "\n\n".join(command(["lakemark"], typer.main.get_command(app)))
        case ["increment", "types"]:
            rows = [
                [f"`{kind}`", code(needs), code(takes)] for kind, (needs, takes) in incremental.KEYS.items()
            ]
            return table(["Type", "Needs", "Also takes"], rows)
        case ["foundry"]:
            sets = dict.fromkeys(foundry.KEYS.values())
            rows = [
                [code(key for key in foundry.KEYS if foundry.KEYS[key] == own), f"`{own}`"] for own in sets
            ]
            return f"{table(['Foundry', 'Lakemark'], rows)}\n\nRefused by name: {code(foundry.REFUSED)}."
        case ["every", "source"]:
            return keys("FilesConfig", leave_out=["path"])
        case ["source", model]:
            return keys(model, leave_out=SourceConfig.model_fields)
    return keys(name)


def pages():
    """What each generated file should hold."""
    marked = re.compile(r"<!-- ([\w ]+) -->\n.*?<!-- end -->", re.DOTALL)
    texts = {DOCS / "lakemark.schema.json": json.dumps(schema(), indent=2) + "\n"}
    for path in (DOCS / "configuration.md", DOCS / "commands.md"):
        texts[path] = marked.sub(
            lambda found: f"<!-- {found[1]} -->\n\n{block(found[1])}\n\n<!-- end -->", path.read_text("utf-8")
        )
    return texts


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, "utf-8")
