"""Finds the rows in nested lists and dictionaries: JSON, and what NumPy and PyTorch save."""

import itertools
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import numpy as np

from emjax.readers import cells, unnamed
from emjax.readers.columns import (
    IN_PYTHON,
    ONLY_IN_PYTHON,
    PART,
    Columns,
    are_sides,
    joined,
    key,
    last,
    listed,
    message_keys,
)
from emjax.readers.meanings import MEANING_NAMES
from emjax.readers.messages import are_distributions, read_messages
from emjax.support.errors import Error
from emjax.support.user_file import check_size

ColumnsByName = dict[str, Any]  # columns by name

_SAMPLE = 200  # items of each list, on which a key is tried before it is advised


def read(
    source: str, format: str, value: Any, lines: Sequence[int] | None, message: str | None
) -> Columns:
    """The rows in `value`.

    Args:
        lines: if it is a list, perhaps the line of each item.
        message: the text of --message, or None for a file of objects.
    """
    if isinstance(value, dict) and value and not any(map(_has_records, value.values())):
        if all(str(name).isdigit() for name in value):  # a pandas Series
            value = list(value.values())
        elif message == "" and all(_is_meaning(name) for name in value):
            found = {"meaning": list(value), "message": list(value.values())}
            return Columns(source, f"{format} from meanings to messages", found)
    if _is_list(value) and not any(isinstance(item, dict) for item in value):
        return unnamed.read(source, format, value, lines, message)

    search = _Search(source, message, value, lines)
    found_tables = list(search.tables(value, (), {}))
    if not found_tables:
        if message is None:
            raise Error(f"{source}: it has no list of records, and no columns, that are objects.")
        return _of_pairs(source, format, value, message)
    if message is None:
        _refuse_unrelated(source, found_tables)
    parts: dict[str, ColumnsByName] = {}
    around: ColumnsByName = {}
    for path, outer, table in found_tables:
        rows = max(map(len, table.values()), default=0)
        extra = {name: [x] * rows for name, x in outer.items() if name not in table}
        parts[".".join(map(str, path))] = table | extra
        around |= extra
    aside = [*around, *[PART] * (len(parts) > 1)]
    own_lines = lines if list(parts) == [""] and _is_list(value) else None
    return Columns(source, format, joined(parts), own_lines, aside=aside)


def _of_pairs(source: str, format: str, value: Any, message: str) -> Columns:
    """Reads a language with no key for its message. Its only list may have pairs with meanings."""
    lists = [x for x in value.values() if _is_list(x) and len(x)] if isinstance(value, dict) else []
    if len(lists) == 1 and _is_rows(lists[0]):
        columns = unnamed.read(source, format, lists[0], None, message)
        if len(columns.cells) > 1:
            return columns
    sample = first = _shortened(value)
    while not isinstance(first, dict) and _is_list(first):
        first = next((x for x in first if isinstance(x, dict)), None)
    names = dict(_flat(first or {}))
    for item in list(names.values()):
        names |= _flat(item[0]) if isinstance(item, list) and _has_records(item) else {}
    usable = [name for name in list(names)[:_SAMPLE] if _has_messages(sample, name)]
    advice = f"If one of {listed(usable, 40)} is the message, name it with --message. {IN_PYTHON}"
    raise Error(
        f'{source}: there is no "{(message or "message").split(",")[0]}", only '
        f"{listed(names, 40) or '{}'}. " + (advice if usable else ONLY_IN_PYTHON)
    )


def _shortened(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _shortened(x) for name, x in itertools.islice(value.items(), _SAMPLE)}
    return list(map(_shortened, value[:_SAMPLE])) if isinstance(value, list | tuple) else value


def _has_messages(value: Any, name: str) -> bool:
    """Whether --message=`name` would find several messages in `value`."""
    try:
        for _, _, table in _Search("", name, value, None).tables(value, (), {}):
            columns = Columns("", "", table)
            columns.message = columns.chosen("message", name)
            return len(read_messages(columns, "words", "none")) > 1
    except Error:
        pass
    return False


def _refuse_unrelated(
    source: str, found: Sequence[tuple[tuple[Any, ...], Any, ColumnsByName]]
) -> None:
    """Several tables are one only if they have the same named columns, or are a split's sides."""
    names = [".".join(map(str, path)) for path, _, _ in found]
    first, *others = (set(table) for _, _, table in found)
    is_split = are_sides(names) and len(set(names)) == len(names)
    if others and (any(x != first for x in others) or (first == {"attribute"} and not is_split)):
        raise Error(
            f"{source} has several lists that are not parts of one table: {listed(names)}. Read it "
            "in Python, and save the objects alone as CSV, or return them from your own meanings()."
        )


def of_columns(
    source: str, format: str, cells: ColumnsByName, message_keys: Collection[str]
) -> Columns:
    """Named arrays. One is set aside if it differs in length from the message, or from most."""
    lengths = [len(x) for name, x in cells.items() if key(name) in message_keys]
    lengths = lengths or list(map(len, cells.values()))
    rows = max(lengths, key=lambda n: (lengths.count(n), n), default=0)
    aside = [n for n, x in cells.items() if len(x) != rows and last(n) not in MEANING_NAMES]
    return Columns(source, format, cells, aside=aside)


def _is_list(value: Any) -> bool:
    return isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim > 0)


def _is_rows(value: Any) -> bool:
    return _is_list(value) and len(value) > 0 and all(map(_is_list, value))


def _has_records(value: Any) -> bool:
    first = value[0] if isinstance(value, list | tuple) and value else value
    return isinstance(first, dict)


def _is_meaning(name: Any) -> bool:
    """Whether a key is several values, as "red box" and "(0, 1)" are."""
    return not isinstance(name, str) or any(mark in name.strip() for mark in " ,[")


def _flat(record: dict[Any, Any], prefix: str = "") -> dict[str, Any]:
    """The values of nested dictionaries, under names with dots."""
    found: ColumnsByName = {}
    for name, value in record.items():
        if isinstance(value, dict):
            found |= _flat(value, f"{prefix}{name}.")
        else:
            found[f"{prefix}{name}".strip()] = value
    return found


def _is_batch(messages: Any) -> bool:
    """Whether this is several messages, and not the symbols or the distributions of one."""
    if not _is_list(messages) or not len(messages):
        return False
    if not _is_list(messages[0]):
        return any(isinstance(x, str) and len(cells.split(x)) > 1 for x in messages)
    try:
        steps = np.asarray(messages, float)
    except (TypeError, ValueError):
        return True
    return steps.ndim != 2 or not (are_distributions(steps) or np.any(steps % 1))


class _Search:
    """Looks for tables that have a message, or for objects any table."""

    def __init__(
        self, source: str, message: str | None, root: Any, lines: Sequence[int] | None
    ) -> None:
        self._source, self._root, self._lines = source, root, lines
        self._keys = None if message is None else [last(x) for x in message_keys(message)]

    def tables(
        self, value: Any, path: tuple[Any, ...], around: dict[str, Any]
    ) -> Iterator[tuple[tuple[Any, ...], dict[str, Any], ColumnsByName]]:
        """Each table with its path, and the single values around it, such as an epoch."""
        if self._keys is None and path and _is_rows(value):
            yield path[-1:], around, {"attribute": list(value)}
        elif isinstance(value, dict):
            around = around | {str(k): x for k, x in value.items() if np.isscalar(x)}
            if (table := self._of_dictionary(value)) is not None:
                yield path, around, table
                return
            for name, item in value.items():
                yield from self.tables(item, (*path, name), around)
        elif isinstance(value, list | tuple) and any(isinstance(item, dict) for item in value):
            if any(map(self._is_record, value)):
                yield path, around, self._of_records(value, path)
            else:
                for number, item in enumerate(value, 1):
                    yield from self.tables(item, (*path, number), around)

    def _message_in(self, names: Any) -> Any:
        wanted = self._keys or ()
        return next((name for each in wanted for name in names if last(name) == each), None)

    def _is_record(self, item: Any, may_be_batch: bool = False) -> bool:
        if not isinstance(item, dict):
            return False
        values = _flat(item)
        if self._keys is None:
            return not any(map(_has_records, values.values()))
        if (name := self._message_in(values)) is None or _has_records(values[name]):
            return False
        return not ((may_be_batch or last(name) == "messages") and _is_batch(values[name]))

    def _of_records(self, records: Sequence[Any], path: tuple[Any, ...] = ()) -> ColumnsByName:
        table: ColumnsByName = {}
        by_spelling: dict[str, list[Any]] = {}
        for row, record in enumerate(records):
            if not isinstance(record, dict):
                lines = self._lines if records is self._root else None
                place = (
                    f"line {lines[row]}"
                    if lines
                    else ", ".join([*map(str, path), f"row {row + 1}"])
                )
                raise Error(f"{self._source}, {place}: this should be a record, as the others are.")
            for name, value in (
                _flat(record) if dict in map(type, record.values()) else record
            ).items():
                if name not in by_spelling:
                    spelling = next((x for x in table if key(x) == key(name)), str(name).strip())
                    check_size(self._source, 8 * len(records) * len(table))
                    by_spelling[name] = table.setdefault(spelling, [None] * len(records))
                by_spelling[name][row] = value
        return table

    def _of_dictionary(self, value: dict[Any, Any]) -> ColumnsByName | None:
        """The table that this is, in any of pandas' orients, or None if it only holds some."""
        if isinstance(data := value.get("data"), list):
            if isinstance(names := value.get("columns"), list):
                return self._of_split(names, data)
            if isinstance(schema := value.get("schema"), dict):
                index = {"index", "level_0"} & set(map(str, schema.get("primaryKey") or ()))
                return {k: x for k, x in self._of_records(data).items() if k not in index}
        items = list(value.values())
        all_dictionaries = bool(items) and all(isinstance(item, dict) for item in items)
        if self._keys is None:
            has_sides = sum(are_sides([name]) for name in value) > 1  # Each is a table.
            anchor = None if has_sides else next(iter(value), None)
            if all_dictionaries and all(str(name).isdigit() for name in value):
                return self._of_records(items)
            if all_dictionaries and not all(str(name).isdigit() for name in items[0]):
                return None
            if not all_dictionaries and not all(_is_list(x) and not _has_records(x) for x in items):
                return None
        else:
            anchor = self._message_in(value)
            if all_dictionaries and self._is_record(items[0], may_be_batch=True):
                if anchor is not None:
                    raise Error(
                        f"{self._source}: both a row and a column are named {anchor!r}. Save it "
                        "with orient='records'."
                    )
                return self._of_records(items)
        if anchor is None:
            return None
        if all_dictionaries:
            labels = list(value[anchor])
            rows = [{name: column.get(x) for name, column in value.items()} for x in labels]
            return self._of_records(rows)
        return (
            None
            if _has_records(value[anchor])
            else self._of_columns(_flat(value), str(anchor).strip())
        )

    def _of_split(self, names: list[Any], data: list[Any]) -> ColumnsByName:
        for number, row in enumerate(data, 1):
            if not isinstance(row, list) or len(row) != len(names):
                raise Error(f"{self._source}, row {number}: there should be {len(names)} values.")
        return self._of_records([dict(zip(map(str, names), row, strict=True)) for row in data])

    def _of_columns(self, value: ColumnsByName, anchor: str) -> ColumnsByName:
        lists = {name: x for name, x in value.items() if _is_list(x) and not _has_records(x)}
        is_one_record = isinstance(value[anchor], list) and set(map(key, lists)) <= {
            "message",
            "meaning",
        }
        if anchor not in lists or (
            self._keys
            and is_one_record
            and all(isinstance(x, int | float) for x in value[anchor])
            and not any(_is_batch(x) for x in lists.values())
        ):
            return self._of_records([value])
        rows = len(lists[anchor])
        for name, column in lists.items():
            if len(column) != rows:
                cause = f"{name!r} has {len(column):,} rows, and {anchor!r} has {rows:,}"
                if self._keys is None or last(name) in MEANING_NAMES:
                    raise Error(f"{self._source}: {cause}.")
        table = {name: column for name, column in lists.items() if len(column) == rows}
        if any(isinstance(x, list) and _has_records(x) for x in value.values()):
            for name, column in value.items():  # a list of meanings that are records
                if isinstance(column, list) and _has_records(column) and len(column) == rows:
                    table |= self._of_records([{name: x} for x in column])
        return table
