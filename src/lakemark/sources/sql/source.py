"""A database URL as a source. Only the session that the URL needs is imported."""

import re
from dataclasses import replace
from functools import cached_property
from pkgutil import resolve_name

from lakemark.config.sources import SqlConfig
from lakemark.config.sync import SyncConfig
from lakemark.errors import ConfigError
from lakemark.sources.patterns import fits
from lakemark.sources.protocol import Memory, Session, Source, SourceObject
from lakemark.sources.sql.address import Address, parse_address
from lakemark.sources.sql.data_model import DataModelSession
from lakemark.sources.sql.session import Context, SqlSession

_TUNED = {
    "postgres.session:PostgresSession": r"postgres(ql)?(\+psycopg2?)?",
    "sqlite.session:SqliteSession": r"sqlite(\+\w+)?",
    "mysql.session:MysqlSession": r"(mysql|mariadb)(\+(pymysql|mysqldb|mysqlconnector|mariadbconnector))?",
}
_GENERIC = "generic.session:GenericSession"
_DEFAULT_PORTS = {"postgresql": 5432, "mysql": 3306, "mssql": 1433, "oracle": 1521}
#: Options that choose the database, where others only say how to talk to it.
_PLACE_OPTIONS = (
    "port",
    "dbname",
    "service",
    "service_name",
    "unix_socket",
    "databaseName",
    "server",
    "database",
    "dsn",
)


class SqlSource(Source):
    config: SqlConfig

    @cached_property
    def _address(self) -> Address:
        return parse_address(self.config.url.get_secret_value())

    def open(self, sync: SyncConfig, memory: Memory) -> Session:
        if sync.kind not in ("table", "data_model"):
            raise ConfigError(
                f"A database has no objects of kind `{sync.kind}`.", "Choose `table` or `data_model`."
            )
        session = self._session(sync, memory)
        return DataModelSession(session, sync.depth) if sync.kind == "data_model" else session

    def identity(self, sync: SyncConfig) -> str:
        address = self._address
        place = replace(address, port=address.port or _DEFAULT_PORTS.get(address.backend))
        given = address.options | address.odbc_settings
        options = "".join(f";{name}={given[name]}" for name in _PLACE_OPTIONS if name in given)
        return f"{place}{options} {sync.object or ' '.join((sync.query or '').split())}"

    def objects(self, pattern: str | None, kind: str | None, context: str | None) -> list[SourceObject]:
        names_schema = "." in (pattern or "").partition("*")[0]
        with self._session(SyncConfig(source="", object="*"), Memory()) as session:
            entries = session.entries()
        return [
            SourceObject(str(entry), entry.kind, entry.label)
            for entry in sorted(entries, key=lambda entry: (not entry.is_default, str(entry)))
            if fits(pattern, entry.name, f"{entry.schema}.{entry.name}" if names_schema else str(entry))
        ]

    def _session(self, sync: SyncConfig, memory: Memory) -> SqlSession:
        scheme = self._address.scheme
        name = next((name for name, schemes in _TUNED.items() if re.fullmatch(schemes, scheme)), _GENERIC)
        context = Context(self._address, self.folder, self.zone, self.config.connections, sync, memory)
        session: SqlSession = resolve_name(f"{__package__}.{name}")(context)
        return session
