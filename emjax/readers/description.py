"""Says what was read from a file, so that its owner can see whether that is what it holds."""

from collections.abc import Mapping, Sequence

from emjax.readers.cells import Words
from emjax.readers.columns import Columns, listed
from emjax.readers.meanings import Meanings
from emjax.support.terminal import count


def describe(
    columns: Columns,
    meanings: Meanings | None,
    first_message: Words | None = None,
    other_uses: Mapping[str, Sequence[str]] | None = None,
) -> str:
    """A few lines. `other_uses` has the columns that are neither meaning nor message."""
    uses = {"meaning": meanings.columns if meanings else [], "message": columns.message}
    uses |= other_uses or {}
    used = {name for names in uses.values() for name in names}
    uses["left out"] = [name for name in columns.cells if name not in used]
    facts = {use: listed(names, 40) for use, names in uses.items()}

    first = []
    if meanings is None:
        facts["meaning"] = "none"
    elif meanings.categories is not None:
        facts["meaning"] += f" ({count(len(meanings.attributes), 'attribute')})"
        first.append(f"meaning [{listed(meanings.categories[0])}]")
    elif meanings.numbers is not None:
        facts["meaning"] += f" ({count(len(meanings.attributes), 'real number')})"
        first.append(f"meaning [{listed(f'{x:g}' for x in meanings.numbers[0])}]")
    if first_message is not None:
        first.append(f"message [{listed(first_message, 40)}]")
    facts["first row"] = ", ".join(first)
    lines = [f"  {name}: {text}" for name, text in facts.items() if text]
    lines += [f"  {note}" for note in dict.fromkeys(columns.notes)]
    return "\n".join([f"{columns.source}: {columns.format}, {count(len(columns), 'row')}", *lines])
