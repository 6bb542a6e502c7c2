"""The kind `bex`: a query's result, one row for each combination of its characteristics."""

from collections.abc import Iterator, Sequence
from decimal import Decimal, InvalidOperation
from functools import cached_property, reduce
from itertools import product

import pyarrow as pa

from lakemark.errors import ConfigError
from lakemark.frozen import frozen
from lakemark.names import find_name, suggestion
from lakemark.selection.arrow import rows_where
from lakemark.selection.relations import Column, Description, Relation
from lakemark.selection.tree import Predicate, Read, all_of, columns_in
from lakemark.sources.protocol import Notice
from lakemark.sources.sap.bw.mdx import Grid, bracketed, execute, last_name, metadata, released_queries
from lakemark.sources.sap.bw.paging import PageCheck, refuse_rankings
from lakemark.sources.sap.bw.variables import Variable
from lakemark.sources.sap.session import Rows, SapSession
from lakemark.sources.strays import terms_of

#: Formulas have no declared scale, and BW reports up to 17 digits.
_NUMBER = pa.decimal128(38, 17)
_NUMERIC_VARIABLE = ("3", "SAP_VAR_TYPE_NUMERIC")


@frozen
class Dimension:
    name: str
    #: The unique name of the level that holds the values themselves, without totals.
    level: str
    label: str

    @property
    def text_name(self) -> str:
        return f"{self.name}_TEXT"

    @property
    def members(self) -> str:
        return f"{self.level}.MEMBERS"


class BexSession(SapSession):
    def describe(self, relation: Relation) -> Description:
        columns = []
        for dimension in self._dimensions:
            columns.append(Column(dimension.name, pa.string(), "characteristic", label=dimension.label))
            if dimension in self._drilldown:
                columns.append(Column(dimension.text_name, pa.string(), "text", label=dimension.label))
        for name, variable in self._variables.items():
            kind = pa.string() if variable.dimension else _NUMBER
            # With this length the filter spells a date as YYYYMMDD, the only form that a variable takes.
            columns.append(
                Column(name, kind, "variable", nullable=False, length=8, hidden=True, label=variable.label)
            )
        return Description(relation, (*columns, *self._measures.values()))

    def explain(self, read: Read) -> str:
        variables, _ = self._divided(read.where)
        return self._statement(self._wanted(read), [each.members for each in self._drilldown], variables)

    def rows(self, read: Read) -> Rows:
        variables, rest = self._divided(read.where)
        measures = self._wanted(read)
        choices = self._page_choices() if self.sync.bex.paging else {}
        if self.sync.bex.paging and not choices:
            yield Notice(
                f"{self._query} was read in one piece: each of its characteristics has more members than "
                f"`member_limit` ({self.sync.bex.member_limit})."
            )

        def page(sets: Sequence[str]) -> pa.Table:
            self.resources.before_page()
            return self._table(execute(self.system, self._statement(measures, sets, variables)), measures)

        if choices:
            refuse_rankings(self.tables, self._query)
        check = PageCheck(self._query, page)
        for sets in product(*(choices.get(each, [each.members]) for each in self._drilldown)):
            rows = page(sets)
            check.add(sets, rows)
            yield rows_where(rows, rest)
        check.run()

    @cached_property
    def _query(self) -> str:
        name = (self.sync.object or "").strip().upper()
        released = released_queries(self.system)
        fitting = [each for each in released if name in (each, each.rpartition("/")[2])]
        if len(fitting) != 1:
            raise ConfigError(
                f"SAP has no BEx query named `{name}` that is released for external access.",
                suggestion(name, released),
            )
        return fitting[0]

    @cached_property
    def _dimensions(self) -> list[Dimension]:
        levels = sorted(
            metadata(self.system, "LEVELS", CUBE_NAM=self._query), key=lambda row: int(row["LVL_NUMBER"])
        )
        # The flat hierarchy has the name of its dimension, and its last level holds the values.
        deepest = {row["HRY_UNAM"]: row["LVL_UNAM"] for row in levels}
        return [
            Dimension(last_name(unique), deepest.get(unique, f"{unique}.[LEVEL01]"), row.get("DIM_CAP", ""))
            for row in metadata(self.system, "DIMENSIONS", CUBE_NAM=self._query)
            if (unique := row["DIM_UNAM"]).upper() != "[MEASURES]"
        ]

    @cached_property
    def _drilldown(self) -> list[Dimension]:
        """BW totals over the characteristics that are dropped."""
        return [each for each in self._dimensions if not find_name(each.name, self.sync.drop_columns)]

    @cached_property
    def _measures(self) -> dict[str, Column]:
        return {
            row["MES_UNAM"]: Column(
                last_name(row["MES_UNAM"]),
                pa.float64() if row.get("DATA_TYPE") == "FLTP" else _NUMBER,
                row.get("DATA_TYPE", ""),
                label=row.get("MES_CAP", ""),
            )
            for row in metadata(self.system, "MEASURES", CUBE_NAM=self._query)
        }

    @cached_property
    def _variables(self) -> dict[str, Variable]:
        taken = {each.name for each in self._dimensions} | {each.name for each in self._measures.values()}
        variables = {}
        for row in metadata(self.system, "VARIABLES", CUBE_NAM=self._query):
            name = last_name(row["VAR_NAM"])
            dimension = "" if str(row.get("VAR_TYPE")) in _NUMERIC_VARIABLE else row.get("REF_DIM", "")
            variables[f"{name}_VARIABLE" if name in taken else name] = Variable(
                name, dimension, row.get("VAR_CAP", "")
            )
        return variables

    def _wanted(self, read: Read) -> list[str]:
        """Every measure that is not dropped, since they decide which rows are not empty."""
        filtered = {column.name for column in columns_in(read.where)}
        return [
            unique
            for unique, column in self._measures.items()
            if column.name in filtered or not find_name(column.name, self.sync.drop_columns)
        ]

    def _divided(self, where: Predicate) -> tuple[list[str], Predicate]:
        """The assignments to variables, and the predicate on the result."""
        by_variable: dict[str, list[Predicate]] = {}
        rest = []
        totalled = {each.name for each in self._dimensions if each not in self._drilldown}
        for term in terms_of(where):
            names = {column.name for column in columns_in(term)}
            if names & totalled:
                raise ConfigError(
                    f"`{min(names & totalled)}` is in `drop_columns`, so it cannot filter the result.",
                    "Filter by a variable of the query, or keep the column.",
                )
            if not names & self._variables.keys():
                rest.append(term)
            elif len(names) == 1:
                by_variable.setdefault(names.pop(), []).append(term)
            else:
                raise ConfigError(
                    "A variable cannot be an alternative to another condition.", "Join them with `;`."
                )
        assignments = [
            each for name, terms in by_variable.items() for each in self._variables[name].assignments(terms)
        ]
        return assignments, all_of(*rest)

    def _statement(self, measures: Sequence[str], sets: Sequence[str], variables: Sequence[str]) -> str:
        statement = f"SELECT {{ {', '.join(measures)} }} ON COLUMNS"
        if sets:
            statement += f", NON EMPTY {reduce('CROSSJOIN( {}, {} )'.format, sets)} ON ROWS"
        statement += f" FROM {bracketed(self._query)}"
        return f"{statement} SAP VARIABLES {' '.join(variables)}" if variables else statement

    def _page_choices(self) -> dict[Dimension, list[str]]:
        """Sets that divide some characteristics, finest first, into about `member_limit` pages at most."""
        limit = self.sync.bex.member_limit
        choices, pages = {}, 1
        for dimension, members in sorted(self._few_members(limit), key=lambda pair: -len(pair[1])):
            if pages * len(members) <= limit:
                pages *= len(members)
                # The last set takes whatever the list of members missed, so that the pages always add up.
                others = f"EXCEPT( {dimension.members}, {{ {', '.join(members)} }} )"
                choices[dimension] = [*(f"{{ {member} }}" for member in members), others]
        return choices

    def _few_members(self, limit: int) -> Iterator[tuple[Dimension, list[str]]]:
        for dimension in self._drilldown:
            rows = metadata(
                self.system, "MEMBERS", CUBE_NAM=self._query, LVL_UNAM=dimension.level, END_ROW=limit + 1
            )
            members = list(dict.fromkeys(row["MEM_UNAM"] for row in rows))
            if 1 < len(members) <= limit:
                yield dimension, members

    def _table(self, grid: Grid, measures: Sequence[str]) -> pa.Table:
        rows = grid.rows if self._drilldown else [[]] if grid.cells else []
        columns = {}
        for place, dimension in enumerate(self._drilldown):
            columns[dimension.name] = [last_name(row[place][0]) for row in rows]
            columns[dimension.text_name] = [row[place][1] for row in rows]
        numbers = {
            self._measures[unique].name: [
                _plain(grid.cells.get(at * len(measures) + place, "")) for at in range(len(rows))
            ]
            for place, unique in enumerate(measures)
        }
        return pa.table(
            {name: pa.array(values, pa.string()) for name, values in (*columns.items(), *numbers.items())}
        )


def _plain(text: str) -> str | None:
    """A cell as a plain decimal. What is no number, such as a division by zero, goes on to `bad_values`."""
    text = text.strip()
    try:
        return f"{Decimal(f'-{text[:-1]}' if text.endswith('-') else text):f}" if text else None
    except InvalidOperation:
        return text
