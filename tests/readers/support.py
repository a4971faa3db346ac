import io
import json

from emjax.catalog.measure import report
from emjax.readers.languages import read_language
from emjax.readers.reading import Reading


def write(folder, content, name="language.txt"):
    (path := folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def saved(save, *arrays, **named):
    save(stream := io.BytesIO(), *arrays, **named)
    return stream.getvalue()


def read(folder, content, **flags):
    """The meanings and the messages of a file with this content."""
    corpus = read_language(write(folder, content), Reading(**flags))
    return corpus.meanings and corpus.meanings.categories, corpus.messages


def measured(path, **flags):
    return json.loads(report(str(path), json=True, **flags))
