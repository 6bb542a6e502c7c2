from pathlib import Path

import pytest

from lakemark.config.sources import SqlConfig
from lakemark.config.sync import SyncConfig
from lakemark.errors import ConfigError
from lakemark.sources.sql.address import parse_address
from lakemark.sources.sql.source import SqlSource


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("p@ss/w%rd", "p@ss/w%rd"),
        ("p%40ss%2Fw%25rd", "p@ss/w%rd"),
        ("12/x?y#z:@", "12/x?y#z:@"),
        ("a%41@b", "a%41@b"),
        ("hundred%", "hundred%"),
    ],
)
def test_passwords_as_people_type_them(written, meant):
    address = parse_address(f"postgresql://me:{written}@db.example.com:5433/erp?sslmode=require")
    assert (address.user, address.password, address.options) == ("me", meant, {"sslmode": "require"})
    assert str(address) == "postgresql://db.example.com:5433/erp"
    assert meant not in repr(address)


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://me:hunter2x/erp",
        "postgresql:/me:hunter2x@host/erp",
        "mysql://me:hunter2x@host:port/erp",
        "",
    ],
)
def test_a_malformed_url_is_not_echoed(url):
    with pytest.raises(ConfigError, match="malformed") as failure:
        parse_address(url)
    assert "hunter2x" not in str(failure.value)


def test_identity_is_the_place_and_not_the_logon():
    def identity(url, table="t"):
        return SqlSource(SqlConfig(url=url), Path()).identity(SyncConfig(source="erp", object=table))

    usual = identity("postgresql://a:first-secret@host/erp")
    assert usual == identity("postgres://b:second-secret@host:5432/erp?sslmode=require")
    others = ["postgresql://host/other", "postgresql://other/erp", "postgresql://host:1/erp"]
    assert len({usual, identity("postgresql://host/erp", "u"), *map(identity, others)}) == 5
    odbc = "mssql+pyodbc:///?odbc_connect=Server%3D{};Database%3Derp;PWD%3D{}".format
    assert identity(odbc("a", "first-secret")) == identity(odbc("a", "{x;y}")) != identity(odbc("b", "{x;y}"))
