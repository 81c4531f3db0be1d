"""Tables of experimental results."""

from typing import NamedTuple, TypeAlias

Cell: TypeAlias = str | float | None


class ResultTable(NamedTuple):
    """Each row maps column names to cells. The names are also the keys of the JSON output."""

    title: str
    rows: list[dict[str, Cell]]

    def to_markdown(self) -> str:
        columns = list(dict.fromkeys(name for row in self.rows for name in row))
        grid = [columns, ["---"] * len(columns)]
        grid += [[_format_cell(row.get(name)) for name in columns] for row in self.rows]
        lines = (f"| {' | '.join(cells)} |" for cells in grid)
        return "\n".join([f"### {self.title}", "", *lines, ""])


def _format_cell(cell: Cell) -> str:
    return "" if cell is None else f"{cell:.1f}" if isinstance(cell, float) else str(cell)
