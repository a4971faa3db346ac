"""docs/api.md is what programs may rely on, so it and the package must name the same things."""

import ast
import re
from pathlib import Path

import pytest

import emjax
from emjax import catalog, extend
from emjax.authoring import toolkit
from emjax.datasets import fashion, shapes

PAGE = (Path(__file__).parent.parent / "docs/api.md").read_text("utf-8")
LIBRARY = ("losses", "channels", "terms", "agents", "games", "learners", "metrics", "analysis")
LIBRARY += ("environments",)
MODULES = {"emjax": emjax, "extend": extend} | {name: getattr(emjax, name) for name in LIBRARY}
MODULES |= {name: getattr(extend, name) for name in ("groups", "parts", "sources")}
MODULES |= {"fashion": fashion, "shapes": shapes}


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


@pytest.mark.parametrize("place", catalog.BUILT_IN.values())
def test_a_built_in_experiment_uses_only_public_names(place):
    """`toolkit` is `extend` without the command, which the catalogue may not import."""
    assert all(getattr(extend, name) is getattr(toolkit, name) for name in toolkit.__all__)
    path = Path(catalog.__file__).with_name(f"{place.partition('.')[0]}.py")
    nodes = list(ast.walk(ast.parse(path.read_text("utf-8"))))
    imports = [x for x in nodes if isinstance(x, ast.ImportFrom) and x.module.startswith("emjax")]
    assert {x.asname or x.name for node in imports for x in node.names} <= MODULES.keys()
    used = {
        (x.value.id, x.attr)
        for x in nodes
        if isinstance(x, ast.Attribute) and getattr(x.value, "id", "") in MODULES
    }
    assert len(used) > 5
    assert {(owner, name) for owner, name in used if name not in MODULES[owner].__all__} == set()
    assert not [
        x.attr for x in nodes if isinstance(x, ast.Attribute) and re.match("_[a-z]", x.attr)
    ]
