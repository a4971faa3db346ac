import itertools
import random
import subprocess
import sys

import pytest

from emjax.catalog.ilm_grammar import ILMGrammar
from emjax.learners.grammar import Grammar


def taught(*examples):
    grammar = Grammar()
    for meaning, message in examples:
        grammar.incorporate(meaning, message)
    return grammar


def test_chunking_makes_a_rule_with_a_variable_and_two_words():
    grammar = taught(((0, 0), "qda"), ((1, 0), "bguda"))
    assert sorted(word[1:] for word in grammar.words) == [(0, "q"), (1, "bgu")]
    category = next(iter(grammar.words)).category
    assert list(grammar.rules) == [((category, 0), (category, "d", "a"))]


@pytest.mark.parametrize(
    "second", [((1, 1), "bguda"), ((1, 0), "xyz")], ids=["two attributes differ", "nothing shared"]
)
def test_what_does_not_chunk_stays_holistic(second):
    grammar = taught(((0, 0), "qda"), second)
    assert (len(grammar.rules), len(grammar.words)) == (2, 0)


def test_categories_with_a_word_in_common_merge_and_so_generalise():
    grammar = taught(((0, 0), "qda"), ((1, 0), "lda"), ((2, 1), "kr"), ((3, 1), "xr"))
    assert grammar.say((2, 0)) is None
    grammar.incorporate((0, 1), "qr")
    assert len({word.category for word in grammar.words if word.category.attribute == 0}) == 1
    assert (grammar.say((2, 0)), grammar.say((1, 1))) == ("kda", "lr")


def test_a_rule_that_a_later_one_covers_is_dropped():
    # The first rule differs from the others in two attributes, so it chunks with neither.
    grammar = taught(((0, 1, 1), "qr"), ((0, 0, 0), "qda"), ((1, 0, 0), "lda"))
    assert not any(rule.meaning == (0, 1, 1) for rule in grammar.rules)
    assert (grammar.say((0, 1, 1)), grammar.say((1, 1, 1))) == ("qr", "lr")


def test_invention_keeps_what_is_known():
    grammar = taught(((0, 0), "qda"), ((1, 0), "lda"))
    invented = [grammar.invent(meaning, lambda: "Z") for meaning in [(2, 0), (1, 1), (2, 1)]]
    assert invented == ["Zda", "lZ", "ZZ"]
    assert Grammar().invent((0, 0), lambda: "Z") == "Z"


@pytest.mark.parametrize("seed", range(20))
def test_generalising_never_forgets_an_example(seed):
    rng, meanings = random.Random(seed), list(itertools.product(range(3), repeat=2 + seed % 2))
    examples = [
        (rng.choice(meanings), "".join(rng.choices("abc", k=rng.randint(1, 5)))) for _ in range(15)
    ]
    grammar = taught(*examples)
    assert all(message in grammar.messages(meaning) for meaning, message in examples)


def test_a_holistic_language_becomes_a_few_rules_for_every_meaning():
    ends = []
    for seed in range(5):
        first, *_, last = ILMGrammar().run(seed)
        assert first.rules == 25
        rules, expressed, topsim, uniqueness = last.scores(25)
        # One sentence rule and ten words is the fully compositional grammar.
        ends.append(rules <= 13 and expressed == uniqueness == 1 and topsim > 0.4)
    assert sum(ends) >= 4


def test_the_command_prints_the_final_language():
    flags = ["--seeds=1", "--first_seed=3", "--generations=60"]
    text = subprocess.check_output(
        [sys.executable, "-m", "experiments.ilm_grammar", *flags], text=True
    )
    *_, last = ILMGrammar(generations=60).run(3)
    cells = [cell.strip() for cell in text.splitlines()[-1].strip("|").split("|")]
    assert cells == ["b4", *(last.language.get((a, 4), "-") for a in range(5))]
