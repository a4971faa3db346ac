"""The examples get everything from the public API alone."""

import ast
import itertools
import json
import math
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import chex
import jax
import numpy as np
import optax
import pytest
from scipy import stats

import emjax
from emjax import extend
from examples import own_loop
from examples.clocks import Clock, Clocks
from examples.codebook import Codebook
from examples.comparing_listener import Comparing
from examples.concepts import ANY, Concepts
from examples.continuous_channel import Continuous
from examples.dialects import Dialects
from examples.dialogue import Dialogue
from examples.eavesdropper import Eavesdropper
from examples.pixels import Pixels
from examples.slot_speaker import Slots
from examples.small_vocabulary import SmallVocabulary
from examples.symmetric import Symmetric
from examples.unseen_combinations import UnseenCombinations, novelty
from tests.reporting.browser import seen_in_browser
from tests.support import TINY, read_csv, read_language

FOLDER = Path(__file__).parent.parent / "examples"
STUDIES = ("abbreviation.py", "generalization.py", "imitation.py", "task_and_talk.py")
MOST_LINES = dict.fromkeys(STUDIES, 160) | {"colour_naming.py": 119}
SMALL = {"values": 4, "candidates": 4, "vocab_size": 8, "width": 32}
LEARNING = {
    "learning_rate": 2e-3,
    "baseline": "batch_mean",
    "width": 32,
    "arch": "lstm",
    "seeds": 2,
}


@pytest.mark.parametrize("name", sorted(path.name for path in FOLDER.glob("*.py")))
def test_an_example_is_short_and_uses_public_names_alone(name):
    source = (FOLDER / name).read_text("utf-8")
    assert len(source.splitlines()) <= MOST_LINES.get(name, 90)
    modules = {"emjax": emjax}
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import | ast.ImportFrom) and "emjax" in ast.unparse(node):
            assert ast.unparse(node) == "import emjax" or node.module == "emjax"
            names = [x.name for x in node.names if x.name != "emjax"]
            assert set(names) <= {"extend", *emjax.__all__}
            modules |= {x: getattr(emjax, x) for x in names}
        if isinstance(node, ast.Attribute):
            assert not node.attr.startswith("_")
            if (owner := ast.unparse(node.value)) in modules:
                assert node.attr in modules[owner].__all__


@pytest.mark.thorough
@pytest.mark.usefixtures("optimised")
def test_a_new_game_sweeps_resumes_learns_and_reports(tmp_path):
    settings = LEARNING | {"eval_rounds": 200, "workdir": tmp_path, "wobble": 0.01}
    flags = [f"--{name}={value}" for name, value in settings.items()]
    subprocess.run([sys.executable, FOLDER / "clocks.py", *flags, "--steps=100"], check=True)
    assert (tmp_path / "report/setting0_seed0_symbol_maps.png").exists()
    (page := tmp_path / "report.html").rename(tmp_path / "with_its_class.html")
    subprocess.run([sys.executable, "-m", "emjax", "report", tmp_path], check=True)
    assert page.read_bytes() == (tmp_path / "with_its_class.html").read_bytes()

    rows = emjax.train(Clocks, **settings, steps=2000).rows
    assert all(row["train_acc"] > 0.5 and row["topsim"] > 0.1 for row in rows)  # chance is 1/16
    assert {row["wobble"] for row in read_csv(tmp_path / "results.csv")} == {"0.01"}
    speaker, listener = emjax.load(tmp_path, seed=0)
    times, key = Clocks().meanings()[::9], jax.random.key(0)
    game = Clock(0)
    chosen = listener(speaker(game.speaker_view(key, times)), game.listener_view(key, times))
    assert np.mean(chosen == np.arange(8)) > 0.5


@pytest.mark.thorough
@pytest.mark.usefixtures("optimised")
def test_a_new_speaker_learns_with_a_setting_of_its_own(tmp_path):
    rows = emjax.train(Slots, **TINY | LEARNING, steps=1000, sharpness=4, workdir=tmp_path).rows
    assert all(row["train_acc"] > 0.75 for row in rows)  # chance is 0.25


def train(experiment, workdir, **settings):
    return emjax.train(experiment, workdir=workdir, seeds=2, **settings).rows


@pytest.mark.thorough
@pytest.mark.usefixtures("optimised")
def test_the_comparing_listener_learns_and_its_scores_depend_on_the_other_candidates(tmp_path):
    rows = train(Comparing, tmp_path, **SMALL, contrast=[0, 1], steps=1500)
    assert all(row["train_acc"] > 0.7 for row in rows)  # Chance is 0.25.

    def change(contrast):
        _, listener = emjax.load(tmp_path, seed=0, contrast=contrast)
        sets = np.array([[[0, 0], [0, 1]], [[0, 0], [3, 2]]])
        scores = listener.apply(listener.params, [[1, 2], [1, 2]], sets)
        return abs(scores[0, 0] - scores[1, 0])

    assert change(0) < 1e-5 < 1e-2 < change(1)


@pytest.mark.thorough
@pytest.mark.usefixtures("optimised")
def test_the_cost_of_a_vocabulary_shrinks_it(tmp_path):
    train(SmallVocabulary, tmp_path, **SMALL, vocabulary_cost=[0, 1], steps=1000)
    curves = read_csv(tmp_path / "curves.csv")
    used = [float(row["symbols_used"]) for row in curves if row["step"] == "1000"]
    assert max(used[2:]) < 4 < 6 < min(used[:2])  # There are 8 symbols.
    # The entropy starts near its largest, and falls.
    early = [float(row["vocabulary_loss"]) for row in curves if row["step"] == "250"]
    assert early[:2] == [0, 0]
    assert all(0.01 < loss < np.log(8) for loss in early[2:])


@pytest.mark.thorough
def test_the_split_holds_out_what_it_says_and_novelty_counts_new_messages(tmp_path):
    rows = train(UnseenCombinations, tmp_path, **SMALL, unseen="band,values", steps=500)
    for row in rows:
        meanings, messages, holdout = read_language(tmp_path, row)
        place = meanings.sum(axis=1) % 4 if row["unseen"] == "band" else meanings[:, 0]
        np.testing.assert_array_equal(holdout, place == place[holdout][0])
        known = [message for message, held in zip(messages, holdout, strict=True) if not held]
        new = [messages[i] not in known for i in np.flatnonzero(holdout)]
        assert row["novelty"] == np.mean(new)
    assert novelty(emjax.Language(None, np.array([[1], [1], [2], [3]]), np.arange(4) > 0)) == 2 / 3


@pytest.mark.slow
@pytest.mark.usefixtures("optimised")
def test_one_continuous_symbol_says_more_than_a_discrete_one_could(tmp_path):
    settings = SMALL | {"vocab_size": 2, "message_length": 1, "deviation": 0.05, "steps": 1500}
    rows = train(Continuous, tmp_path, **settings)
    # Two discrete symbols would halve the objects, and win less than half of the rounds.
    assert all(row["train_acc"] > 0.65 and math.isnan(row["posdis"]) for row in rows)
    lines = (tmp_path / "languages/setting0_seed0_generation1.jsonl").read_text().splitlines()
    meanings, vectors, held = (
        np.array([json.loads(x)[key] for x in lines]) for key in ("meaning", "vectors", "holdout")
    )
    speaker, listener = emjax.load(tmp_path, seed=0)
    np.testing.assert_allclose(speaker(meanings), vectors, atol=1e-5)
    chosen = listener(vectors[held], meanings[held])
    assert np.mean(chosen == np.arange(4)) == pytest.approx(rows[0]["gen_acc"])
    pairs = list(itertools.combinations(range(16), 2))
    apart = [((meanings[a] != meanings[b]).sum(), math.dist(*vectors[[a, b], 0])) for a, b in pairs]
    assert rows[0]["topsim"] == pytest.approx(stats.spearmanr(apart).statistic, abs=1e-4)
    assert " ".join(f"{x:.1f}" for x in vectors[0, 0]) in emjax.report(tmp_path).read_text("utf-8")


@pytest.mark.thorough
@pytest.mark.usefixtures("optimised")
def test_a_question_lets_one_bit_do_what_it_could_not_do_alone(tmp_path):
    rows = train(Dialogue, tmp_path, hears_question=[False, True])
    # One bit at best separates 6 x 6 of the 66 pairs of training objects, and the rest are guessed.
    ceiling = (1 + 36 / 66) / 2
    deaf, hearing = ([row["train_acc"] for row in half] for half in (rows[:2], rows[2:]))
    assert max(deaf) < ceiling + 0.035 < np.mean(hearing)
    lines = (tmp_path / "languages/setting1_seed0_generation1.jsonl").read_text().splitlines()
    speaker, _ = emjax.load(tmp_path, seed=0, hears_question=True)
    for line in map(json.loads, lines):
        question, answer = line["turns"]
        seen = np.eye(8)[line["meaning"] + 2 * np.arange(4)]
        shown = np.concatenate([seen, np.eye(4)[question * 4]], axis=1)
        assert speaker([shown]).tolist() == [answer] == [line["message"]]
    assert "every turn" in emjax.report(tmp_path).read_text("utf-8")


@pytest.mark.thorough
@pytest.mark.usefixtures("optimised")
def test_one_set_of_weights_speaks_and_understands_itself(tmp_path):
    rows = train(Symmetric, tmp_path, **SMALL, steps=800)
    assert all(row["train_acc"] > 0.8 for row in rows)  # Chance is 0.25.
    loaded = emjax.load(tmp_path, seed=0)
    assert list(loaded.named) == ["both"]
    chex.assert_trees_all_equal(loaded.speaker.params, loaded.listener.params)
    meanings, _, held = read_language(tmp_path, rows[0])
    chosen = loaded.listener(loaded.speaker(meanings[~held]), meanings[~held])
    assert np.mean(chosen == np.arange(12)) > 0.6


@pytest.mark.thorough
@pytest.mark.usefixtures("optimised")
def test_the_eavesdropper_reads_them_unless_they_have_a_key(tmp_path):
    rows = train(Eavesdropper, tmp_path / "first", keys=[1, 4])
    assert all(row["train_acc"] > 0.9 for row in rows)
    open_, secret = ([row["eavesdropper_acc"] for row in half] for half in (rows[:2], rows[2:]))
    assert np.mean(secret) < 0.6 < 0.9 < min(open_)

    # A fresh Eve learns against the stored pair, which stays as it is.
    branch = {"init_from": tmp_path / "first", "init_agents": "alice+bob", "freeze": "alice+bob"}
    train(Eavesdropper, tmp_path / "next", **branch, keys=1, steps=2)
    before, after = (emjax.load(tmp_path / x, seed=0, keys=1).named for x in ("first", "next"))
    for name in ("alice", "bob"):
        chex.assert_trees_all_equal(before[name].params, after[name].params)
    assert optax.tree.norm(optax.tree.sub(before["eve"].params, after["eve"].params)) > 1


@pytest.mark.thorough
@pytest.mark.usefixtures("optimised")
def test_the_codes_move_and_they_are_all_that_is_sent(tmp_path):
    rows = train(Codebook, tmp_path, values=4, candidates=4, width=32, steps=800, keep_every=800)
    assert all(row["train_acc"] > 0.8 for row in rows)  # Chance is 0.25.
    first, last = (emjax.load(tmp_path, seed=0, step=step).speaker for step in (0, 800))
    before, after = (x.params["channel"]["params"]["codebook"] for x in (first, last))
    assert np.abs(after - before).max() > 0.2
    sent = last(list(np.ndindex(4, 4))).reshape(-1, 4)
    assert {*map(tuple, sent.tolist())} <= {*map(tuple, after.tolist())}


@pytest.mark.slow
def test_a_round_of_concepts_shows_objects_that_fit_and_marks_each_candidate():
    learner, data = emjax.build(Concepts, width=8)
    key = jax.random.key(0)
    played = jax.jit(lambda: learner.interact(key, learner.init(key, data), data))()
    concepts, shown = np.array(played.batch.meanings)[:, None], played.batch.shown

    def fits(features):
        objects = np.reshape(features, (*features.shape[:2], 3, 4)).argmax(axis=-1)
        return ((concepts == objects) | (concepts == ANY)).all(axis=-1)

    is_in = fits(played.batch.candidates.sum(axis=2))
    assert fits(shown).all()
    assert is_in.mean() == pytest.approx(0.5, abs=0.1)
    np.testing.assert_array_equal(played.right, (played.guess > 0) == is_in)


@pytest.mark.thorough
@pytest.mark.usefixtures("optimised")
def test_agents_sort_by_concepts_that_they_were_not_trained_on(tmp_path):
    rows = train(Concepts, tmp_path, width=32, steps=1500)
    assert all(row["gen_acc"] > 0.65 for row in rows)  # Chance is 0.5.
    assert "sends for each meaning" in emjax.report(tmp_path).read_text("utf-8")


@pytest.mark.slow
def test_a_loop_of_ones_own_trains_each_seed():
    scores, accuracy = own_loop.train_seeds(seeds=3, steps=1000)
    assert accuracy[:, :20].mean() < 0.3  # Chance is 0.2.
    assert scores["train_acc"].min() > 0.6
    assert len(set(accuracy.sum(axis=1).tolist())) == 3


def test_common_slips_are_named():
    class Undecorated(Clocks):
        size: int = extend.setting(1, "")

    with pytest.raises(emjax.Error, match="Undecorated needs @dataclass"):
        emjax.train(Undecorated)
    for taken in (emjax.OneHot, emjax.Fashion, emjax.ILMSymbolic, emjax.ILMShapes):
        with pytest.raises(emjax.Error, match="needs a `name` of its own"):
            emjax.train(type(taken.name.title(), (Clocks,), {"__module__": __name__}))

    @dataclass(frozen=True)
    class Flat(Clock):
        def listener_view(self, key, meanings):
            return meanings[:, 0]

    with pytest.raises(emjax.Error, match=r"listener_view must give an array for each of n"):
        emjax.build(type("Slip", (Clocks,), {"game": lambda self: Flat(0)}))
    with pytest.raises(emjax.Error, match=r"meanings\(\) must give whole numbers"):
        emjax.build(type("Slip", (Clocks,), {"meanings": lambda self: [[0.5]]}))


@pytest.mark.thorough
@pytest.mark.usefixtures("optimised")
@pytest.mark.figures
def test_on_a_ring_agreement_falls_with_distance(tmp_path, missing):
    (row,) = emjax.train(Dialects, seeds=1, workdir=tmp_path / "ring").rows
    near, far = (row[f"agreement_by_distance.{x}"] for x in (1, 8))
    assert near > far + 0.1
    *_, drawn = seen_in_browser(emjax.report(tmp_path / "ring"), tmp_path, missing)
    assert {"by_distance", "own_agreement_by_symbol"} <= drawn
    marks = read_csv(tmp_path / "ring/report/by_distance.csv")
    (first,) = (x for x in marks if (x["y_axis"], x["mark"], x["x"]) == ("Agreement", "line", "1"))
    assert float(first["y"]) == pytest.approx(near)


@pytest.mark.oracle
@pytest.mark.usefixtures("optimised")
def test_agents_learn_from_pixels_through_a_backbone_that_is_frozen_or_fine_tuned(tmp_path):
    budget = {"steps": 80, "batch_size": 16, "eval_rounds": 64, "seeds": 1}
    rows = emjax.train(Pixels, backbone_rate=[0, 1e-4], **budget, workdir=tmp_path).rows
    assert all(row["train_acc"] > 2 * row["train_chance"] for row in rows)
    given = emjax.agents.backbone("resnet18_layer3").variables
    frozen, tuned = (emjax.load(tmp_path, backbone_rate=x) for x in (0, 1e-4))
    chex.assert_trees_all_equal(frozen.named["backbone"].params, given)
    moved = optax.tree.sub(tuned.named["backbone"].params, given)
    assert all(0 < np.abs(x).max() < 80 * 3e-4 for x in jax.tree.leaves(moved["params"]))
    assert optax.tree.norm(moved["batch_stats"]) == 0

    # Its language is that of the pictures as they are, though training never showed one so.
    pictures = Pixels().arrays()["pictures"]
    _, messages, _ = read_language(tmp_path, rows[0])
    said = frozen.speaker(emjax.agents.normalized(pictures[::8]))
    assert np.mean(said == messages[::8]) > 0.95
    view = Pixels().game().speaker_view
    tested, trained = (
        view(jax.random.key(0), None, [0], {"pictures": pictures}, x) for x in (0, 1)
    )
    assert np.abs(tested - trained).mean() > 0.02


@pytest.mark.oracle
def test_a_language_models_judgement_makes_the_messages_more_fluent(tmp_path):
    import transformers

    from examples import fluency

    tokenizer = transformers.AutoTokenizer.from_pretrained(fluency.MODEL)
    tokens = tokenizer(". the big dog", return_tensors="pt").input_ids
    model = transformers.AutoModelForCausalLM.from_pretrained(fluency.MODEL)
    own_loss = model(tokens, labels=tokens).loss.item()
    assert fluency.judged()[0, 2, 4] == pytest.approx(-3 * own_loss, rel=1e-3)

    rows = train(
        fluency.Fluent, tmp_path, fluency=[0, 0.3], width=16, learning_rate=0.01, steps=300
    )
    free, judged = ([row["perplexity"] for row in half] for half in (rows[:2], rows[2:]))
    assert 2 * max(judged) < min(free)
