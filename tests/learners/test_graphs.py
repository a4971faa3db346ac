"""Populations on a graph, with chances of an update, and their scores as a whole."""

import itertools

import jax
import numpy as np
import pytest

import emjax
from emjax import metrics

KEY = jax.random.key(0)
SMALL = {"arch": "linear", "attention": "none", "width": 8, "vocab_size": 3, "message_length": 2}
SMALL |= {"values": 4, "link": "gumbel"}
OWN = [[0, 3, 1], [1, 0, 0], [0, 0, 1]]


def build(members, **settings):
    return emjax.build(
        emjax.ReconstructionGame, **SMALL, speakers=members, listeners=members, **settings
    )


@pytest.mark.parametrize(
    ("graph", "first_row", "middle_row"),
    [
        ("ring", [1, 1, 0, 0, 0, 1], [0, 0, 1, 1, 1, 0]),
        ("communities", [1, 1, 1, 0, 0, 0], [0, 0, 1, 1, 1, 1]),
        (OWN, OWN[0], OWN[1]),
    ],
)
def test_pairs_are_drawn_by_the_graphs_weights(graph, first_row, middle_row):
    population, _ = build(size := len(first_row), graph=graph)
    pairs = jax.vmap(population.pairing)(jax.random.split(KEY, 4000))
    counts = np.zeros((size, size))
    np.add.at(counts, (pairs["speaker"], pairs["listener"]), 1 / 4000)
    for found, row in ((counts[0], first_row), (counts[size // 2], middle_row)):
        np.testing.assert_allclose(found, np.divide(row, sum(row)), atol=0.035)
        assert not found[np.equal(row, 0)].any()


@pytest.mark.parametrize(
    "text",
    [
        "0,3,1\n1,0,0\n0,0,1\n",
        ",a,b,c\na,0,3,1\nb,1,0,0\nc,0,0,1\n",
        ",c,a,b\na,1,0,3\nb,0,1,0\nc,1,0,0\n",
    ],
)
def test_a_file_gives_the_matrix(text, tmp_path):
    (tmp_path / "graph.csv").write_text(text)
    assert build(3, graph=str(tmp_path / "graph.csv"))[0].graph.tolist() == OWN


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"graph": "rnig"}, "--graph=rnig is not one of complete"),
        ({"graph": [[1, 0], [0, 1]]}, "shape"),
        ({"graph": [[1, 0, 0]] * 3}, "leaves listener 1 with nobody"),
        ({"speaker_chances": "1+0.5"}, "--speaker_chances has 2 numbers, for 3"),
        ({"listener_chances": 2}, "--listener_chances=2 needs chances from 0 to 1"),
    ],
)
def test_what_does_not_fit_is_refused(settings, cause):
    with pytest.raises(emjax.Error, match=cause):
        build(3, **settings)


@pytest.mark.slow
def test_each_member_updates_with_its_own_chance():
    population, data = build(3, speaker_chances="1+0.3+0", listener_chances=0.6, batch_size=4)
    state = jax.jit(population.init)(KEY, data)

    def moved(key):
        after = population.step(key, state, data)[0].params
        biases = (
            x[role]["params"]["output"]["bias"] for role in after for x in (state.params, after)
        )
        return {role: (next(biases) != next(biases)).any(axis=1) for role in after}

    found = jax.jit(jax.vmap(moved))(jax.random.split(KEY, 1000))
    np.testing.assert_allclose(found["speaker"].mean(axis=0), [1, 0.3, 0], atol=0.07)
    np.testing.assert_allclose(found["listener"].mean(axis=0), 0.6, atol=0.07)
    assert not found["speaker"][:, 2].any()


@pytest.mark.slow
def test_the_columns_describe_the_whole_population(tmp_path):
    settings = SMALL | {"speakers": 4, "listeners": 4, "graph": "ring", "workdir": tmp_path}
    emjax.train(emjax.ReconstructionGame, **settings, steps=20, seeds=1)
    results = emjax.train(emjax.ReconstructionGame, **settings, steps=40, seeds=2)
    row = results.rows[0]
    languages = [results.language(row, speaker) for speaker in range(4)]
    objects, trained = languages[0].meanings, ~languages[0].holdout
    accuracy, agreement = np.zeros((2, 4, 4))
    for number in range(4):
        speaker, listener = emjax.load(tmp_path, seed=0, speaker=number, listener=number)
        np.testing.assert_array_equal(speaker(objects), languages[number].messages)
        for other, language in enumerate(languages):
            accuracy[other, number] = np.mean((listener(language.messages) == objects)[trained])
            same = (language.messages == languages[number].messages).all(axis=1)
            agreement[other, number] = same[trained].mean()
    apart = np.array(
        [min((a - b) % 4, (b - a) % 4) for a, b in itertools.product(range(4), repeat=2)]
    )
    assert row["train_acc"] == pytest.approx(accuracy.ravel()[apart <= 1].mean(), abs=1e-5)
    for distance in (1, 2):
        for name, matrix in (("accuracy", accuracy), ("agreement", agreement)):
            expected = matrix.ravel()[apart == distance].mean()
            assert row[f"{name}_by_distance.{distance}"] == pytest.approx(expected, abs=1e-5)
    each = [metrics.topsim(objects, language.messages) for language in languages]
    np.testing.assert_allclose(row["topsim"], np.mean(each))
    assert "by_distance" not in str(results)

    lost = tmp_path / "languages/setting0_seed0_generation1_speaker2.jsonl"
    content = lost.read_bytes()
    lost.unlink()
    emjax.train(emjax.ReconstructionGame, **settings, steps=40, seeds=2)
    assert lost.read_bytes() == content
