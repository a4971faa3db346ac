import collections

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

from emjax import Data
from emjax.games import Discrimination
from emjax.games.fashion import Patches
from emjax.games.splits import Pool

KEY = jax.random.key(0)
# An image's features are its own number and its type's.
FEATURES = jnp.float16(np.moveaxis(np.indices((3, 5)), 0, -1)[:, :, None])
DATA = Data(jnp.zeros((5, 1)), {"features": FEATURES})


@pytest.mark.parametrize("per_round", [False, True])
def test_a_round_has_the_papers_distribution_under_either_sampling(per_round):
    game, types = (
        Discrimination(Patches(), holdout=2, candidates=2, per_round=per_round),
        jnp.array([4, 0, 2]),
    )

    def last_round(key):
        key, target_key = jax.random.split(key)
        targets = jax.random.randint(target_key, (4,), 0, 3)
        batch = game.deal(key, DATA, Pool.whole(types), targets)
        return jnp.concatenate(
            [batch.shown[-1], jnp.roll(batch.candidates[-1, :, 0], batch.target[-1], 0)]
        )

    rounds = np.asarray(jax.jit(jax.vmap(last_round))(jax.random.split(KEY, 10_000)), int)
    (said, shown_type), (target, target_type), (_, other_type) = rounds.transpose(1, 2, 0)
    assert (said != target).all()
    assert (shown_type == target_type).all()
    assert (other_type != target_type).all()
    assert set(rounds[..., 1].ravel()) == {0, 2, 4}
    counts = collections.Counter(map(bytes, rounds))
    assert len(counts) == 3 * 2 * 3 * 2 * 3  # two types, then three images
    assert stats.chisquare(list(counts.values())).pvalue > 1e-3

    rows = len(game.deal(KEY, DATA, Pool.whole(types), jnp.zeros(4, int)).table)
    assert rows == (8 if per_round else 3)


def test_a_survey_shows_each_type_once_in_different_images():
    views, types = Patches(), jnp.array([4, 0, 2])
    shown, table, image = jax.vmap(
        lambda key: views.views_of_round(key, DATA, types, types, jnp.arange(3))
    )(jax.random.split(KEY, 50))
    assert (shown[..., 0, 1] == types).all()
    assert (table[..., 0, 1] == types).all()
    assert (shown[..., 0] != table[..., 0]).all()
    assert (shown[..., 0, 0] == image).all()
