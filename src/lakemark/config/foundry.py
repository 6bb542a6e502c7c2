"""Translates Foundry's SAP definitions into Lakemark's keys. What has no counterpart is refused by name."""

import json
from collections.abc import Callable
from typing import Any

from lakemark.config.mistakes import Mistake
from lakemark.names import suggestion

SYNC_TYPE = "magritte-sap-source-adapter"
SOURCE_TYPE = "magritte-sap-source"
STAMPS = ("/PALANTIR/TIMESTAMP", "/PALANTIR/ROWNO")

#: Foundry's keys, and the key of Lakemark's that each one sets.
KEYS = {
    "sapType": "kind",
    "obj": "object",
    "transactionType": "mode",
    "incrementalType": "incremental",
    "incrementalField": "incremental",
    "incrementalTwinTable": "incremental",
    "incrementalTwinMapping": "incremental",
    "resetIncrementalState": "reload",
    "dropColumns": "drop_columns",
    "bexSettings": "bex",
    "paramName": "output",
    "inputParams": "inputs",
    "maxRowsPerSync": "max_rows_per_run",
    "ignoreUnexpectedValues": "bad_values",
    "outputSettingsOverride": "max_file_size",
    "timestamp": "stamp",
    "fetchOption": "compressed",
    "pageSize": "page_size",
    "retryCount": "retry",
    "retryDelay": "retry",
    "resourceCheck": "resource_check",
    "continuousResourceCheck": "resource_check",
    "debugLogging": "log",
    "traceLogging": "log",
}
_NO_REPORTS = "Lakemark does not run transaction codes."
REFUSED = {
    "charFilter": "Write the condition under `filter`.",
    "freeChars": "Add the characteristics to the query's rows in BW.",
    "technicalNames": "Remove it, and rename columns under `columns` if need be.",
    **dict.fromkeys(("programType", "selectionVariant", "outputVariant", "ingestionType"), _NO_REPORTS),
}
_KINDS = {
    **{kind: kind for kind in ("table", "infoprovider", "bex", "slt", "extractor", "function")},
    "datamodel": "data_model",
}
_INCREMENTS: dict[str, dict[str, str]] = {
    "single": {"type": "field"},
    "multiple": {"type": "any"},
    "concatenate": {"type": "concat"},
    "twin": {"type": "twin"},
    "cdhdr": {"type": "change_documents", "via": "cdhdr"},
    "cdpos": {"type": "change_documents", "via": "cdpos"},
    "request": {"type": "request"},
}


def is_definition(sync: Any) -> bool:
    return isinstance(sync, dict) and (
        str(sync.get("type")).startswith("magritte") or not sync.keys().isdisjoint([*KEYS, *REFUSED])
    )


def translate_sync(definition: dict[str, Any]) -> dict[str, Any]:
    """Lakemark's own keys may stand beside Foundry's, as long as no setting is made twice."""
    given = {key: value for key, value in definition.items() if value is not None}
    if given.pop("type", SYNC_TYPE) != SYNC_TYPE:
        raise Mistake(f"The type of a Foundry definition is `{SYNC_TYPE}`.", "type")
    for key in given:
        if key in REFUSED:
            raise Mistake(f"Foundry's `{key}` has no counterpart in Lakemark. {REFUSED[key]}", key)
        if key not in KEYS and key != key.lower():
            raise Mistake(f"There is no such key. {suggestion(key, KEYS)}", key)
        if KEYS.get(key) in given and KEYS[key] != "incremental":
            raise Mistake(f"`{key}` and `{KEYS[key]}` set the same thing. Remove one.", key)

    sync = {key: value for key, value in definition.items() if key not in KEYS and key != "type"}
    for key, translate in _VALUES.items():
        if key in given:
            sync[KEYS[key]] = _at(key, translate, given[key])
    if "sapType" in given:
        sync["kind"] = _kind(given)
    sync |= _options(given)
    return sync | _state(given, sync)


def translate_source(definition: dict[str, Any]) -> dict[str, Any]:
    source = {**definition, "type": "sap"}
    if logon := source.pop("usernamePassword", None):
        if isinstance(logon, dict):
            source["user"], source["password"] = logon.get("username"), logon.get("password")
        else:
            source["user"], _, source["password"] = str(logon).partition(":")
    if output := source.pop("output", None):
        source["max_file_size"] = _at("output", _file_size, output)
    for key in ("convertDatesToStrings", "useTsvFormat"):
        if _at(key, switch, source.pop(key, False)):
            raise Mistake(f"Foundry's `{key}` has no counterpart in Lakemark. Remove it.", key)
    return source


def switch(value: Any) -> bool:
    words = {"true": True, "on": True, "yes": True, "false": False, "off": False, "no": False}
    if str(value).lower() not in words:
        raise ValueError("Write true or false.")
    return words[str(value).lower()]


def _at(key: str, translate: Callable[[Any], Any], value: Any) -> Any:
    try:
        return translate(value)
    except ValueError as error:
        raise Mistake(str(error), key) from None


def _one_of(choices: dict[str, Any]) -> Callable[[Any], Any]:
    def translate(word: Any) -> Any:
        if str(word).lower() not in choices:
            raise ValueError(f"Lakemark has no counterpart to `{word}`. {suggestion(str(word), choices)}")
        return choices[str(word).lower()]

    return translate


def _kind(given: dict[str, Any]) -> Any:
    written = str(given["sapType"]).lower()
    if written.startswith("remote") and "context" not in given:
        raise Mistake(f"`{given['sapType']}` needs a `context` that names the remote system.", "sapType")
    return _at("sapType", _one_of(_KINDS), written.removeprefix("remote"))


def _options(given: dict[str, Any]) -> dict[str, Any]:
    """The settings that Foundry spreads over two keys."""

    def on(key: str, default: bool) -> bool:
        return bool(_at(key, switch, given.get(key, default)))

    retry = {"count": given.get("retryCount"), "delay": given.get("retryDelay")}
    pages = "every_page" if on("continuousResourceCheck", True) else "first_page"
    options = {
        "retry": {key: value for key, value in retry.items() if value is not None},
        "resource_check": pages if on("resourceCheck", True) else "never",
        "log": "trace" if on("traceLogging", False) else "debug" if on("debugLogging", False) else "info",
    }
    return {KEYS[key]: options[KEYS[key]] for key in given if KEYS.get(key) in options}


def _state(given: dict[str, Any], sync: dict[str, Any]) -> dict[str, Any]:
    """The mode and the increment, which Foundry's reset procedure ties together."""
    incremental = _incremental(given, sync)
    if sync.get("mode") != "snapshot":
        return {"incremental": incremental} if incremental else {}
    if incremental and sync.get("reload"):
        # The table stays one that is appended to, so that going back to APPEND carries on from this load.
        return {"mode": "append", "incremental": incremental}
    return {"incremental": None}


def _incremental(given: dict[str, Any], sync: dict[str, Any]) -> Any:
    own = sync.get("incremental") or {}
    stated = [key for key in given if KEYS.get(key) == "incremental"]
    if sync.get("kind") in ("slt", "extractor") and (
        stated or sync.get("mode") == "append" or sync.get("reload")
    ):
        return {"type": "delta"}
    if not stated:
        return own
    if not isinstance(own, dict):
        raise Mistake(f"`{stated[0]}` and `incremental` set the same thing. Remove one.", stated[0])
    fields = given.get("incrementalField")
    several = isinstance(fields, list) or "," in str(fields)
    implied = "twin" if "incrementalTwinTable" in given else "multiple" if several else "single"
    kind = _at("incrementalType", _one_of(_INCREMENTS), given.get("incrementalType", implied))
    if kind["type"] in ("request", "change_documents"):
        return kind | own
    twin = {"table": given.get("incrementalTwinTable"), "mapping": given.get("incrementalTwinMapping")}
    return kind | twin | {"fields": fields} | own


def _bex(settings: Any) -> dict[str, Any]:
    keys = {"bexPaging": "paging", "bexMemberLimit": "member_limit"}
    if not isinstance(settings, dict):
        raise ValueError("Write a mapping with bexPaging and bexMemberLimit.")
    for key in settings.keys() - keys.keys():
        raise ValueError(f"There is no key `{key}`. {suggestion(key, keys)}")
    return {keys[key]: value for key, value in settings.items()}


def _inputs(inputs: Any) -> Any:
    """Foundry writes structures and tables as JSON inside a string."""
    if not isinstance(inputs, dict):
        return inputs
    decoded = dict(inputs)
    for name, value in inputs.items():
        if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
            try:
                decoded[name] = json.loads(value, parse_float=str)
            except (ValueError, RecursionError) as error:
                raise ValueError(f"The value of `{name}` is not valid JSON: {error}.") from None
    return decoded


def _file_size(settings: Any) -> Any:
    match settings:
        case {"maxFileSize": {"type": "rows", "rows": {"max": rows}}} if len(settings) == 1:
            return {"rows": rows}
        case {"maxFileSize": {"type": "bytes", "bytes": {"approximateMax": size}}} if len(settings) == 1:
            return {"bytes": size} if str(size).isdecimal() else size
    raise ValueError(
        "Write only `maxFileSize`: the type `rows` with `rows.max`, or `bytes` with `bytes.approximateMax`."
    )


_VALUES: dict[str, Callable[[Any], Any]] = {
    **dict.fromkeys(("obj", "dropColumns", "paramName", "maxRowsPerSync", "pageSize"), lambda value: value),
    "transactionType": _one_of({"append": "append", "snapshot": "snapshot"}),
    "resetIncrementalState": switch,
    "bexSettings": _bex,
    "inputParams": _inputs,
    "ignoreUnexpectedValues": lambda value: "nullify" if switch(value) else "fail",
    "outputSettingsOverride": _file_size,
    "timestamp": lambda value: STAMPS if switch(value) else False,
    "fetchOption": _one_of({"xml": True, "direct": False}),
}
