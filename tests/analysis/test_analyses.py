import math

import numpy as np
import pytest
from scipy.spatial.distance import jensenshannon

from emjax import analysis


def test_discrepancy_is_0_1_or_a_half_for_sharp_attention_and_otherwise_scipys():
    straight, crossed, same = np.eye(2), np.eye(2)[::-1], np.eye(2)[[0, 0]]
    found = analysis.attention_discrepancy([straight] * 3, [straight, crossed, same])
    np.testing.assert_allclose(found, [0, 1, 0.5])
    p, q = np.random.default_rng(0).dirichlet(np.ones(5), (2, 4, 3))
    expected = np.mean(jensenshannon(p, q, base=2, axis=-1) ** 2, axis=-1)
    np.testing.assert_allclose(analysis.attention_discrepancy(p, q), expected)
    with pytest.raises(ValueError, match="one shape"):
        analysis.attention_discrepancy(p, q[..., :1])


def test_a_symbol_takes_the_concept_with_its_largest_weight():
    attention = [[[0.9, 0.1], [0.4, 0.6]], [[0.2, 0.8], [0.2, 0.8]]]
    assert analysis.concepts_by_weight(attention, [[3, 12], [5, 9]]).tolist() == [[3, 12], [9, 9]]


def test_a_symbol_takes_the_item_at_its_centre_of_gravity_or_none():
    attention = np.zeros((1, 4, 7, 7))
    attention[0, 0, 0, 6] = attention[0, 1, 6, 0] = 1  # top right, then bottom left
    attention[0, 2, [0, 6], [6, 0]] = 0.5  # split between the two: the centre is in neither
    attention[0, 3, [0, 1], [3, 6]] = 0.2, 0.8  # centre (41.6, 188.8)
    boxes = [[[176, 0, 224, 48], [0, 176, 48, 224]]]
    found = analysis.concepts_by_box(attention.reshape(1, 4, 49), [[7, 2]], boxes)
    assert found.tolist() == [[2, 7, -1, 2]]


def test_symbols_are_counted_classed_and_scored():
    pairs = [(0, 0)] * 4 + [(0, 1)] + [(1, 0), (1, 1)] + [(2, -1)] * 2 + [(2, 1), (4, 0), (5, 1)]
    messages, concepts = np.array(pairs).T.reshape(2, 6, 2)
    counts = analysis.symbol_concept_counts(messages, concepts, vocab_size=6, concept_count=2)
    assert counts.tolist() == [[4, 1, 0], [1, 1, 0], [0, 1, 2], [0, 0, 0], [1, 0, 0], [0, 1, 0]]
    classes = analysis.classify_symbols(counts)
    assert classes == ["monosemous", "polysemous", "gibberish", "unused", *["monosemous"] * 2]
    assert analysis.classify_symbols(counts, purity=0.9)[0] == "polysemous"
    assert analysis.synonyms(counts) == {0: [0, 4]}
    # The messages are 00, 00, 01, 12, 22 and 45.
    success = analysis.success_by_class(messages, [1, 1, 1, 0, 0.5, 0], classes)
    assert success == {"monosemous": 0.75, "polysemous": 0.5, "gibberish": 0.25}
    assert math.isnan(analysis.success_by_class([[0]], [1], classes)["gibberish"])
