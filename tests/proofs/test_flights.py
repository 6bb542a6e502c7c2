"""Real data: the tables of the nycflights13 package (CC0; US Bureau of Transportation Statistics, FAA and NOAA)."""

import io
import zipfile
from contextlib import closing
from importlib.metadata import distribution

import pytest

from benchmarks.equality import differences
from tests.servers import connect, execute

TABLES = {
    "airlines": ("carrier text primary key, name text", "name = upper(name)"),
    "airports": (
        "faa text primary key, name text, lat float8, lon float8, alt int, tz smallint, dst char(1), tzone text",
        "alt = alt + 1",
    ),
    "planes": (
        "tailnum text primary key, year int, type text, manufacturer text, model text, engines int, seats int,"
        "speed int, engine text",
        "year = null",
    ),
    "weather": (
        "origin text, year int, month int, day int, hour int, temp numeric(5,2), dewp numeric(5,2), humid numeric,"
        "wind_dir int, wind_speed float8, wind_gust float8, precip numeric(4,2), pressure numeric(5,1), visib real,"
        "time_hour timestamptz, primary key (origin, time_hour)",
        "temp = temp + 0.01",
    ),
    "flights": (
        "year int, month int, day int, dep_time int, sched_dep_time int, dep_delay numeric(6,1), arr_time int,"
        "sched_arr_time int, arr_delay numeric(6,1), carrier text, flight int, tailnum text, origin text, dest text,"
        "air_time int, distance int, hour int, minute int, time_hour timestamptz, primary key (time_hour, carrier, flight)",
        "tailnum = null, arr_delay = arr_delay - 1",
    ),
}


def csv_of(name):
    [file] = (
        file.locate() for file in distribution("nycflights13").files if file.name.startswith(f"{name}.csv")
    )
    return io.BytesIO(
        zipfile.ZipFile(file).read(f"{name}.csv") if file.suffix == ".zip" else file.read_bytes()
    )


@pytest.mark.parametrize("name", TABLES)
def test_synced_changed_and_synced_again_it_equals_the_source(lab, postgres_url, name):
    columns, change = TABLES[name]
    execute(postgres_url, f"create table {name} ({columns})")
    with closing(connect(postgres_url)) as connection:
        connection.cursor().copy_expert(
            f"copy {name} from stdin (format csv, header, null 'NA')", csv_of(name)
        )
    execute(postgres_url, f"alter table {name} add column changed_at timestamp default '2014-01-01'")
    lab.settings["sources"]["erp"] = postgres_url
    lab.define(name, incremental="changed_at", deletes="always")
    lab.run()
    assert list(differences(postgres_url, name, [lab.lake / name])) == []
    execute(
        postgres_url,
        f"update {name} t set {change}, changed_at = localtimestamp where hashtext(t::text) % 5 = 0",
        f"delete from {name} t where hashtext(t::text) % 7 = 0",
    )
    result = lab.run()
    assert result.updated > 0
    assert result.deleted > 0
    assert list(differences(postgres_url, name, [lab.lake / name])) == []
