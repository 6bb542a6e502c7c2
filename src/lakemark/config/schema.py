"""The JSON Schema of `lakemark.yaml` as people write it: with short forms, `defaults` and `${NAME}`."""

from datetime import timedelta
from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema, models_json_schema

from lakemark.config import foundry
from lakemark.config.project import ProjectConfig
from lakemark.config.sources import BUILT_IN, PluginConfig

Schema = dict[str, Any]

_SHORT_FORMS: dict[str, Schema] = {
    "Incremental": {"type": "string"},
    "Activate": {"type": "string"},
    "Retention": {"title": "duration", "type": "string"},
    "FileSize": {"title": "size", "type": "string"},
}
_VARIABLE = {"$ref": "#/$defs/Variable"}


class _AsWritten(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def encode_default(self, dft: Any) -> Any:
        return f"{dft.days}d" if isinstance(dft, timedelta) else super().encode_default(dft)

    def nullable_schema(self, schema: Any) -> Schema:
        return self.generate_inner(schema["schema"])


def file_schema() -> Schema:
    sources: list[type[BaseModel]] = [*BUILT_IN.values(), PluginConfig]
    models: list[type[BaseModel]] = [ProjectConfig, *sources]
    _, schema = models_json_schema([(model, "validation") for model in models], schema_generator=_AsWritten)
    definitions = schema["$defs"]
    for definition in definitions.values():
        definition["properties"] = {key: _written(field) for key, field in definition["properties"].items()}

    sync = definitions["SyncConfig"]
    # `source` may come from `defaults`.
    del sync["required"]
    sync["properties"]["type"] = {"const": foundry.SYNC_TYPE, "description": "Marks a Foundry definition."}
    for key, own in foundry.KEYS.items():
        sync["properties"][key] = {"description": f"Foundry's way to set `{own}`."}

    for model in BUILT_IN.values():
        definitions[model.__name__]["required"] = ["type", *definitions[model.__name__].get("required", [])]
    definitions["PluginConfig"]["properties"]["type"] = {"type": "string", "not": {"enum": list(BUILT_IN)}}
    forms = [{"$ref": f"#/$defs/{model.__name__}"} for model in sources]
    definitions["SourceConfig"] = {"anyOf": [{"type": "string"}, *forms]}
    definitions["Variable"] = {"type": "string", "pattern": r"\$\{\w+(:-.*)?\}"}

    project = definitions.pop("ProjectConfig")
    del project["properties"]["folder"]
    project["properties"]["defaults"] = {"$ref": "#/$defs/SyncConfig", "description": "Keys for every sync."}
    return {
        "$schema": GenerateJsonSchema.schema_dialect,
        **project,
        "title": "lakemark.yaml",
        "description": "A lake, and the syncs that feed it.",
        "patternProperties": {"^x-": {}},
        "$defs": definitions,
    }


def _written(field: Schema) -> Schema:
    """The field's own forms first, then those that the file allows for any field."""
    about = {key: field.pop(key) for key in ("description", "default") if key in field}
    if about.get("default") in (None, [], {}):
        about.pop("default", None)
    elif field.get("title") == "share":
        about["default"] = f"{about['default']:.0%}"
    if "const" in field:
        return about | field
    if short := _SHORT_FORMS.get(field.get("$ref", "").rpartition("/")[2]):
        field = {"anyOf": [short, field]}
    if field == {"type": "string"}:
        field = {"type": ["string", "number"]}
    return about | {"anyOf": [*field.get("anyOf", [field]), _VARIABLE, {"type": "null"}]}
