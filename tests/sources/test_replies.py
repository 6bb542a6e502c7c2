"""Replies that would cost far more to parse than to send, or whose values are easily changed."""

import httpx
import pyarrow as pa
import pytest

from lakemark.errors import DataError, SourceError
from lakemark.selection.relations import Column
from lakemark.sources.http import HttpClient
from lakemark.sources.replies import MAX_PARTS, Reply, ReplyTooLarge, text_column
from lakemark.sources.sap.odata.gateway import Gateway
from lakemark.sources.sap.odata.metadata import Property, entity_sets
from lakemark.sources.sap.odata.pages import read_page
from tests.sources.loopback import Answer, Loopback


def reply(body):
    return Reply(200, httpx.Headers(), body, "http://erp.invalid/Set")


def values(entities):
    page = reply(b'{"value": [%s]}' % entities)
    return read_page(page, [Property(Column("v", pa.string()), "String")], v4=True).rows["v"].to_pylist()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_xml_entities_are_never_expanded(encoding):
    assert reply("<a>&amp;</a>".encode(encoding)).xml().text == "&"
    assert reply('<!DOCTYPE a [<!ENTITY b "c">]><a>&b;</a>'.encode(encoding)).xml() is None


@pytest.mark.parametrize("body", [b"", b"<a>", b"<a/><a/>", b'<?xml version="1.0" encoding="x"?><a/>'])
def test_what_is_not_xml_is_none(body):
    assert reply(body).xml() is None


@pytest.mark.parametrize("depth", [101, 200_000])
def test_deep_nesting_is_refused(depth):
    with pytest.raises(SourceError, match="100 levels"):
        reply(b"<a>" * depth + b"</a>" * depth).xml()
    with pytest.raises(SourceError, match="100 levels"):
        values(b'{"v": %s}' % (b"[" * depth + b"]" * depth))


def test_too_many_parts_are_refused_unparsed():
    with pytest.raises(ReplyTooLarge, match="tags"):
        reply(b"<a>" + b"<b/>" * MAX_PARTS).xml()
    with pytest.raises(ReplyTooLarge, match="values"):
        reply(b"[" + b"[]," * (MAX_PARTS + 1)).json()


def test_numbers_in_a_collection_stay_exact_numbers():
    collection = '[0.10000000000000000001,"2",{"a":[true,null,3]}]'
    assert text_column([reply(collection.encode()).json()], "v").to_pylist() == [collection]


def test_broken_text_is_not_stored():
    for half in (rb"\ud83d", rb"\ude00"):
        with pytest.raises(DataError, match="`v` holds half a character"):
            values(b'{"v": "%s"}' % half)
    with pytest.raises(SourceError, match="not OData"):
        values(b'{"v": "\xe4"}')


def test_types_that_double_at_each_level_are_refused(monkeypatch):
    monkeypatch.setattr("lakemark.sources.sap.odata.metadata._MAX_PROPERTIES", 1000)
    twice = '<ComplexType Name="T{0}"><Property Name="a" Type="S.T{1}"/><Property Name="b" Type="S.T{1}"/></ComplexType>'
    document = (
        f'<Edmx xmlns="edm"><Schema Namespace="S">{"".join(twice.format(n, n + 1) for n in range(60))}'
        '<EntityContainer><EntitySet Name="Set" EntityType="S.T0"/></EntityContainer></Schema></Edmx>'
    )
    with (
        Loopback(lambda call: Answer(body=document.encode())) as server,
        pytest.raises(SourceError, match="1,000 properties"),
    ):
        entity_sets(Gateway(HttpClient(server.url, system="SAP"), ""), "/service")


def test_a_listing_that_leads_in_a_circle_ends():
    page = {"d": {"results": [{}], "__next": "/list"}}
    with Loopback(lambda call: Answer(body=page)) as server, pytest.raises(SourceError, match="circle"):
        Gateway(HttpClient(server.url, system="SAP"), "").listing("/list")
