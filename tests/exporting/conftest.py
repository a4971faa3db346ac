import pytest

import emjax
from tests.exporting.sweeps import CHOOSING, NAMING, TABLE


@pytest.fixture(scope="session")
def choosing(tmp_path_factory):
    """A work directory of a game of discrimination, with an export inside it."""
    (table := tmp_path_factory.mktemp("table") / "objects.csv").write_text(TABLE)
    workdir = tmp_path_factory.mktemp("choosing")
    emjax.train(emjax.OneHot, objects=table, **CHOOSING, workdir=workdir)
    emjax.export(workdir, workdir / "export", seed=1, corpus=3000)
    return workdir


@pytest.fixture(scope="session")
def naming(tmp_path_factory):
    """The same for a game of reconstruction, whose messages vary in length."""
    workdir = tmp_path_factory.mktemp("naming")
    emjax.train(emjax.ReconstructionGame, **NAMING, workdir=workdir)
    emjax.export(workdir, workdir / "export", corpus=50)
    return workdir
