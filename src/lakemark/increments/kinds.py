"""Which module answers for which `incremental` type."""

from collections.abc import Mapping

from lakemark.increments.change_documents import document_fields, documents_window
from lakemark.increments.fields import Fields
from lakemark.increments.start_point import StartPoint
from lakemark.increments.twin import twin_fields, twin_window
from lakemark.increments.window import Advance, Situation, Window


def next_window(situation: Situation) -> Window:
    match situation.incremental.type:
        case "twin":
            return twin_window(situation)
        case "change_documents":
            return documents_window(situation)
        case "window":
            return StartPoint(situation).window()
    return Fields.of(situation).window()


def overridden(situation: Situation, value: str | Mapping[str, str]) -> Advance:
    match situation.incremental.type:
        case "twin":
            return twin_fields(situation).overridden(value)
        case "change_documents":
            return document_fields(situation).overridden(value)
        case "window":
            return StartPoint(situation).overridden(value)
    return Fields.of(situation).overridden(value)
