"""docs/api.md is what programs may rely on, so it and the package must name the same things."""

import re
from pathlib import Path

import emjax
from emjax import extend

PAGE = (Path(__file__).parent.parent / "docs/api.md").read_text("utf-8")
LIBRARY = ("losses", "channels", "terms", "agents", "games", "learners", "metrics", "analysis")
LIBRARY += ("environments",)
MODULES = {"emjax": emjax, "extend": extend} | {name: getattr(emjax, name) for name in LIBRARY}


def is_documented(owner, name):
    """Whether the page has the whole name as code, or has it at the head of a table's row."""
    qualified = rf"`(?:[^`\n]*[^`\w])?{owner}\.{name}\b[^`\n]*`"
    return bool(re.search(rf"{qualified}|^\| `{name}[(`]", PAGE, re.MULTILINE))


def test_every_public_name_is_documented():
    names = [(owner, name) for owner, module in MODULES.items() for name in module.__all__]
    assert [name for name in names if not is_documented(*name)] == []
    # A part of a documented name, or a word in a sentence, does not count.
    assert not any(is_documented("emjax", x) for x in ("tra", "train_a", "sweep", "Learn"))


def test_every_documented_name_exists():
    named = re.findall(r"`(emjax|extend)\.(\w+)", PAGE)
    for owner, table in re.findall(r"\| Name in `emjax\.(\w+)` .*?\n(.*?)\n\n", PAGE, re.DOTALL):
        named += [(owner, name) for name in re.findall(r"^\| `(\w+)", table, re.MULTILINE)]
    assert len(named) > 60
    assert [(owner, name) for owner, name in named if not hasattr(MODULES[owner], name)] == []
