"""The source `sap`: picks the system by `context` and the interface by `kind`."""

import re
from contextlib import closing

from lakemark.config.sources import SapConfig
from lakemark.config.sync import SyncConfig
from lakemark.errors import ConfigError
from lakemark.names import find_name, match_name
from lakemark.sources.protocol import Memory, Session, Source, SourceObject
from lakemark.sources.sap.resources import ResourceCheck
from lakemark.sources.sap.system import System

_OVER_ODATA = ("slt", "extractor", "odata")
_OWN_KEYS = {"inputs": "function", "output": "function", "bex": "bex", "depth": "data_model", "join": "table"}
_SYSTEM_NAMES = ("sysid", "ashost", "sysnr", "mshost", "wshost", "dest")


class SapSource(Source):
    config: SapConfig

    def open(self, sync: SyncConfig, memory: Memory) -> Session:
        _check_keys(sync)
        config = self._in_context(sync.context, sync.kind)
        system = System(config)
        match sync.kind:
            case "table":
                from lakemark.sources.joining import JoiningSession
                from lakemark.sources.sap.tables.session import TableSession

                return JoiningSession(TableSession(system, sync, memory))
            case "infoprovider":
                from lakemark.sources.sap.bw.session import InfoProviderSession

                return InfoProviderSession(system, sync, memory)
            case "bex":
                from lakemark.sources.sap.bw.bex import BexSession

                return BexSession(system, sync, memory)
            case "function":
                from lakemark.sources.sap.functions import FunctionSession

                return FunctionSession(system, sync, memory)
            case "data_model":
                from lakemark.sources.sap.data_model import DataModelSession

                return DataModelSession(system, sync, memory)
        from lakemark.sources.sap.odata.session import ODataSession

        return ODataSession(config, sync, memory, ResourceCheck(system, sync).before_page)

    def identity(self, sync: SyncConfig) -> str:
        config = self._in_context(sync.context, sync.kind)
        logon = {name.lower(): value for name, value in (config.rfc or {}).items()}
        if logon and sync.kind not in _OVER_ODATA:
            address = "/".join(str(logon[name]) for name in _SYSTEM_NAMES if name in logon)
            client = logon.get("client", config.client)
        else:
            address, client = re.sub(r"^.*://(.*@)?|/?(\?.*)?$", "", config.url or ""), config.client
        queue = sync.context if sync.kind == "slt" else None
        return ":".join(map(str, filter(None, ("sap", address, client, queue, sync.kind, sync.object))))

    def objects(self, pattern: str | None, kind: str | None, context: str | None) -> list[SourceObject]:
        config = self._in_context(context, kind)
        if kind in _OVER_ODATA:
            from lakemark.sources.sap.odata.session import odata_objects

            return odata_objects(config, pattern, kind)
        from lakemark.sources.sap.discovery import discover

        with closing(System(config)) as system:
            return discover(system, pattern or "", kind or "table")

    def _in_context(self, context: str | None, kind: str | None) -> SapConfig:
        contexts = self.config.contexts
        if context is None or (kind == "slt" and not find_name(context, contexts)):
            return self.config
        overrides = contexts[match_name(context, contexts, "context")]
        settings = {**dict(self.config), "contexts": {}}
        # A context with an address is another system, which the source's other address does not reach.
        if overrides.keys() & {"url", "rfc"}:
            settings |= {"url": None, "rfc": None}
        elif self.config.rfc:
            shadowed = {"passwd" if name == "password" else name for name in overrides}
            settings["rfc"] = {
                name: value for name, value in self.config.rfc.items() if name.lower() not in shadowed
            }
        limits = {**dict(self.config.limits), **overrides.get("limits", {})}
        if not (settings | overrides).get("url") and not (settings | overrides).get("rfc"):
            raise ConfigError(f"The context `{context}` has no address.", "Give it a `url` or `rfc`.")
        return SapConfig.model_validate(settings | overrides | {"limits": limits})


def _check_keys(sync: SyncConfig) -> None:
    if not sync.object:
        raise ConfigError(
            "SAP takes no `query`.", "Name an `object`, and narrow it with `filter` and `join`."
        )
    for key, kind in _OWN_KEYS.items():
        default = SyncConfig.model_fields[key].get_default(call_default_factory=True)
        if sync.kind != kind and getattr(sync, key) != default:
            raise ConfigError(
                f"`{key}` does not apply to the kind `{sync.kind}`.", f"It is for `kind: {kind}`."
            )
