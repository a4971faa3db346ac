import io
import json
import re
import shlex

import pytest

import emjax
from emjax.api.measuring import report
from emjax.readers.described import read_described
from emjax.readers.languages import columns_of, read_language
from emjax.readers.reading import Reading
from emjax.readers.roles import Wanted

MEANINGS = [("red", "1"), ("red", "2"), ("café", "1"), ("café", "2")]
MESSAGES = [("0", "7"), ("0", "8", "8"), ("2", "7"), ("2",)]
CSV = "color,size,message\nred,1,0 7\nred,2,0 8 8\ncafé,1,2 7\ncafé,2,2\n"


def each_line(change, content=CSV):
    return "".join(change(i, line) + "\n" for i, line in enumerate(content.splitlines()))


def with_column(name, values):
    return each_line(lambda i, line: f"{line},{values[i - 1] if i else name}")


def write(folder, content, name="language.txt"):
    (path := folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def saved(save, *arrays, **named):
    save(stream := io.BytesIO(), *arrays, **named)
    return stream.getvalue()


def read(folder, content, **flags):
    """The meanings and the messages of a file with this content."""
    reading = Reading(**flags)
    corpus = read_language(columns_of(write(folder, content), reading), reading)
    return corpus.meanings and corpus.meanings.categories, corpus.messages


def measured(path, **flags):
    return json.loads(report(str(path), json=True, **flags))


def described(features, labels=None, wanted=None, **flags):
    given = {"features": features} | ({} if labels is None else {"labels": labels})
    return read_described(given, Reading(**flags), wanted or Wanted())


def advice(call, cause):
    """Each set of flags that the refusal of `call()` offers, as a shell would read it."""
    with pytest.raises(emjax.Error, match=cause) as refusal:
        call()
    flag = r"--\w+=(?:'[^']*'|[^\s']+?(?=[.,;]?(?:\s|$)))"
    offers = re.findall(rf"{flag}(?: {flag})*", str(refusal.value))
    return [dict(word[2:].split("=", 1) for word in shlex.split(offer)) for offer in offers]
