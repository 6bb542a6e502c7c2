"""Infor's logon service, Data Catalog and Compass on loopback, with DuckDB to run the SQL.

It keeps Compass's traps: a failed job ends with HTTP 201, rows omit nulls, pages have a size limit,
tokens expire, and `infor.lastModified` takes only the documented operators and time format.
"""

import json
import re
import secrets
from dataclasses import dataclass, field
from datetime import UTC, date, datetime
from decimal import Decimal
from urllib.parse import parse_qsl

import duckdb

from tests.sources.loopback import Answer, Loopback

TENANT = "ACME_PRD"
BASE = f"/{TENANT}/DATAFABRIC"
LAST_MODIFIED = r"infor\.lastmodified\([^()]*\)"
TYPE_NAMES = {"VARCHAR": "String", "INTEGER": "Integer", "BIGINT": "BigInt", "BOOLEAN": "Boolean"}


@dataclass
class Job:
    sql: str
    polls_left: float
    status: str = "FINISHED"
    columns: list = field(default_factory=list)
    rows: list = field(default_factory=list)


def message(status, code, text):
    return Answer(status, [{"messageCode": code, "messageType": "ERROR", "message": text}])


class DataLake(Loopback):
    def __init__(self):
        super().__init__()
        self.account = {name: f"{name}+/{secrets.token_hex(8)}" for name in ("ci", "cs", "saak", "sask")}
        self.database = duckdb.connect(config={"threads": 1, "enable_external_access": False})
        self.objects, self.jobs, self.tokens = {}, [], set()
        self.token_seconds, self.polls, self.page_bytes = 7200, 0, 10 * 2**20
        self.has_catalog = self.names_types = self.takes_subqueries = True

    def ionapi(self, path, **changes):
        urls = {"iu": self.url, "pu": f"{self.url}/{TENANT}/as/", "ot": "token.oauth2"}
        path.write_text(json.dumps({"ti": TENANT, "cn": "Lakemark", **urls, **self.account, **changes}))
        return path

    def create(self, name, columns, identifiers, delete_flag=("deleted", True)):
        """Each object also has `variation`, and the column that `delete_flag` names."""
        own = 'variation BIGINT, "$arrived" TIMESTAMP, "$archived" BOOLEAN'
        self.database.execute(f'CREATE TABLE "{name}$all" ({columns}, {own})')
        self.objects[name] = identifiers, delete_flag

    def send(self, name, arrived=None, archived=False, **values):
        """Add the next variation of a record."""
        table = f'"{name}$all"'
        arrived = (arrived or datetime.now(UTC)).replace(tzinfo=None)
        values = {
            "variation": self.database.sql(f"SELECT count(*) + 1 FROM {table}").fetchall()[0][0],
            **values,
            "$arrived": arrived.replace(microsecond=arrived.microsecond // 1000 * 1000),
            "$archived": archived,
        }
        names, marks = ", ".join(f'"{name}"' for name in values), ", ".join("?" * len(values))
        self.database.execute(f"INSERT INTO {table} ({names}) VALUES ({marks})", list(values.values()))

    @property
    def statements(self):
        """Those that read rows."""
        return [job.sql for job in self.jobs if not job.sql.endswith("WHERE 1 = 0")]

    def answer(self, call):
        if call.path == f"/{TENANT}/as/token.oauth2" and call.method == "POST":
            return self._grant(dict(parse_qsl(call.body.decode())))
        if call.headers.get("Authorization", "").removeprefix("Bearer ") not in self.tokens:
            return Answer(401, {"error": "Unauthorized"})
        match call.method, call.path.removeprefix(BASE).split("/")[1:]:
            case "GET", ["compass", "v2", "ping"]:
                return Answer(body=b"pong")
            case "POST", ["compass", "v2", "jobs", ""]:
                if call.headers["Content-Type"] != "text/plain":
                    return Answer(415)
                self.jobs.append(self._run(call.body.decode()))
                return Answer(202, {"status": "RUNNING", "queryId": f"q{len(self.jobs) - 1}"})
            case "GET", ["compass", "v2", "jobs", number, "status", ""]:
                return self._status(self.jobs[int(number[1:])])
            case "GET", ["compass", "v2", "jobs", number, "result", ""]:
                return self._result(self.jobs[int(number[1:])], call)
            case "PUT", ["compass", "v2", "jobs", number, "cancel", ""]:
                job = self.jobs[int(number[1:])]
                job.status, job.polls_left = "CANCELED", 0
                return Answer(202, {"status": "CANCELED"})
            case "GET", ["datacatalog", "v1", "object", name]:
                return self._catalog(name) if self.has_catalog else Answer(403)
        return Answer(404)

    def _grant(self, form):
        names = {"client_id": "ci", "client_secret": "cs", "username": "saak", "password": "sask"}
        if form != {"grant_type": "password", **{key: self.account[name] for key, name in names.items()}}:
            return Answer(400, {"error": "invalid_grant", "error_description": f"Refused: {form}"})
        self.tokens.add(token := secrets.token_hex())
        return Answer(body={"access_token": token, "token_type": "Bearer", "expires_in": self.token_seconds})

    def _catalog(self, name):
        if name == "list":
            listed = [{"name": each, "type": "JSON", "subType": "JSONStream"} for each in self.objects]
            return Answer(body={"objects": [*listed, {"name": "SalesOrder", "type": "BOD"}]})
        if name not in self.objects:
            return Answer(404)
        identifiers, flag = self.objects[name]
        extra = {"IdentifierPaths": [f"$.{each}" for each in identifiers], "VariationPath": "$.variation"}
        if flag:
            extra["DeleteIndicator"] = {"path": f"$.{flag[0]}", "value": flag[1]}
        kinds = {"INTEGER": "integer", "BIGINT": "integer", "BOOLEAN": "boolean", "DECIMAL": "number"}
        described = self.database.cursor().sql(f'DESCRIBE "{name}$all"').fetchall()
        properties = {
            row[0]: {"type": [kinds.get(row[1].partition("(")[0], "string"), "null"]} for row in described
        }
        return Answer(body={"name": name, "schema": {"properties": properties}, "properties": extra})

    def _run(self, sql):
        try:
            result = self.database.cursor().sql(self._translated(sql))
            shown = [at for at, name in enumerate(result.columns) if not name.startswith("$")]
            columns = [{"name": result.columns[at]} for at in shown]
            for column, at in zip(columns, shown, strict=True):
                if self.names_types:
                    column["datatype"] = TYPE_NAMES.get(str(result.types[at]), str(result.types[at]).title())
            return Job(
                sql, self.polls, "FINISHED", columns, [[row[at] for at in shown] for row in result.fetchall()]
            )
        except (duckdb.Error, ValueError) as error:
            return Job(sql, self.polls, "FAILED", rows=[str(error).partition("\n")[0]])

    def _translated(self, sql):
        bare = re.sub(r"'(?:[^']|'')*'|--.*", "''", sql)
        if ";" in bare or not re.match(r"\s*('')?\s*(SELECT|WITH)\b", bare, re.IGNORECASE):
            raise ValueError("Only one SELECT statement is allowed")
        if not self.takes_subqueries and "FROM (" in bare:
            raise ValueError("This statement cannot be a subquery")
        for sign, operand in re.findall(LAST_MODIFIED + r"\s*([<>=!]+|IS\b)\s*(\S+)", sql, re.IGNORECASE):
            if sign not in ("=", ">=", "<=") or not re.match(r"'\d{4}-\d\d-\d\dT[\d:]{8}\.\d{3}Z'", operand):
                raise ValueError(f"infor.lastmodified cannot be compared by {sign} {operand}")
        sql = re.sub(LAST_MODIFIED, '"$arrived"', sql, flags=re.IGNORECASE)
        for name, (identifiers, flag) in self.objects.items():
            identifiers = [f'"{each}"' for each in identifiers]
            every = f'SELECT * FROM "{name}$all"'
            latest = (
                f"{every} QUALIFY variation = max(variation) OVER (PARTITION BY {', '.join(identifiers)})"
            )
            live = (
                f'SELECT * FROM ({latest}) WHERE "{flag[0]}" IS DISTINCT FROM {flag[1]!r}' if flag else latest
            )
            for form, rows in (
                (rf'(?<=FROM )"?{name}"?(?![\w$])', live),
                (rf"infor\.includedeleted\('{name}'\)", latest),
                (rf"infor\.allvariations\('{name}'\)", every),
            ):
                sql = re.sub(
                    form, f'(SELECT * FROM ({rows}) WHERE NOT "$archived")', sql, flags=re.IGNORECASE
                )
        return sql

    def _status(self, job):
        if job.polls_left:
            job.polls_left -= 1
            return Answer(202, {"status": "RUNNING"})
        facts = {"rowCount": len(job.rows), "columns": job.columns} if job.status == "FINISHED" else {}
        return Answer(201, {"status": job.status, **facts})

    def _result(self, job, call):
        if job.status == "FAILED":
            return message(200, "401", job.rows[0])
        offset, limit = int(call.query["offset"]), int(call.query["limit"])
        if job.polls_left or call.headers["Accept"] != "application/json" or not 0 < limit <= 100_000:
            return message(400, "700", "Bad request")
        objects = (
            ",".join(
                f"{json.dumps(c['name'])}:{_json(v)}"
                for c, v in zip(job.columns, row, strict=True)
                if v is not None
            )
            for row in job.rows[offset : offset + limit]
        )
        body = f"[{','.join('{' + each + '}' for each in objects)}]".encode()
        return (
            Answer(body=body) if len(body) <= self.page_bytes else message(400, "760", "Too large to process")
        )


def _json(value):
    match value:
        case Decimal():
            return f"{value:f}"
        case datetime():
            return f'"{value.isoformat(timespec="milliseconds")}Z"'
        case date():
            return f'"{value}"'
    return json.dumps(value, ensure_ascii=False)
