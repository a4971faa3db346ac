"""Two rare kinds of header, which only the user can tell from an odd first row or odd values."""

from emjax.readers.cells import NO_VALUES
from emjax.readers.layout import Layout
from emjax.readers.reading import TableReading
from emjax.readers.sample import Row, Sample, is_number
from emjax.support.user_file import File


def settled(file: File, layout: Layout, reading: TableReading, has_messages: bool) -> Layout:
    """`layout`, with a second row of its header or with R's row names, if --header says so."""
    if (header := layout.header) is None:
        return layout
    rows = [row for row in Sample(file, layout.separator).body if row.line >= layout.start]
    if len(rows) < 3:
        return layout
    has_second = _has_second_header(rows)
    if reading.header == "two" and (has_second or not rows[0].numbers):
        return layout._replace(start=rows[0].line + 1)
    if has_second and reading.odd_values != "keep":
        raise file.error(
            rows[0].line,
            "this row has words above columns of numbers. If it is a second row of the header, "
            "give --header=two. If it is not, mend it.",
        )
    if layout.width == 1 and not has_messages and reading.header != "yes":
        spaced = [row.cells for row in Sample(file, " ").body if row.line >= layout.start]
        if reading.header == "short" and {*map(len, spaced)} == {2}:
            return Layout(" ", layout.start, 2, Row(header.line, ["", *header.cells]))
        if _may_have_row_names(spaced):
            raise file.error(
                rows[0].line,
                f"{' '.join(spaced[0])!r:.60} may be one value, or a row's name and its value, as "
                "R writes them. Give --header=short if the first word names the row, or "
                "--header=yes if it is part of the value.",
            )
    return layout


def _has_second_header(rows: list[Row]) -> bool:
    """Whether the first row has words above the columns of numbers, and no value of the others."""
    first, *rest = rows
    columns = zip(first.cells, *(row.cells for row in rest), strict=False)
    filled = [(top, set(below) - {""}) for top, *below in columns if top]
    above_numbers = [top for top, below in filled if below and all(map(is_number, below))]
    are_words = not any(is_number(x) or x.casefold() in NO_VALUES for x in above_numbers)
    return bool(above_numbers) and are_words and not any(top in below for top, below in filled)


def _may_have_row_names(rows: list[list[str]]) -> bool:
    """Whether each row is a word that no other has, and then one that others have too."""
    if {*map(len, rows)} != {2}:
        return False
    names, values = map(set, zip(*rows, strict=True))
    return len(names) == len(rows) > len(values)
