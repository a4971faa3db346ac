"""The mechanisms of the classic studies in examples/, each against something independent."""

import collections
import dataclasses
import types

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy import spatial, special

import emjax
from emjax.api.interpreting import interpret, options_of
from examples import colour_naming, imitation, task_and_talk
from examples.abbreviation import Abbreviation
from examples.colour_naming import ColourNaming
from examples.generalization import Generalization
from examples.imitation import Imitating
from examples.rare_values import RareValues
from examples.task_and_talk import TaskAndTalk
from tests.support import built_from, slow

KEY = jax.random.key(0)
FEATURES = {"features": imitation.FEATURES[:256]}


def started(experiment, **settings):
    learner, data = built_from(experiment, **{"width": 8, "batch_size": 32} | settings)
    return learner, jax.jit(learner.init)(KEY, data), data


@pytest.mark.slow
@pytest.mark.parametrize("remembers", [False, True])
def test_only_an_answerer_that_remembers_replies_to_the_earlier_round(remembers):
    learner, state, data = started(TaskAndTalk, remembers=remembers, batch_size=2048)
    played = jax.device_get(jax.jit(learner.interact)(KEY, state, data).replace(key=None))
    _, _, question, answer, guess = played.turns
    replies = collections.defaultdict(list)
    for meaning, asked, logits in zip(
        *map(np.asarray, (played.batch.meanings, question.message, answer.logits)), strict=True
    ):
        replies[*meaning, asked.argmax()].append(logits)
    # These rounds have one object and one question, and differ in the task and the first round.
    assert (max(np.ptp(own, axis=0).max() for own in replies.values()) > 1e-4) == remembers

    asked = [task_and_talk.TASKS[task] for task in played.aux.tolist()]
    wanted = np.take_along_axis(np.asarray(played.batch.meanings), np.array(asked), axis=1)
    right = (np.argmax(guess.message, axis=-1) == wanted).all(axis=1)
    np.testing.assert_array_equal(played.right[:, 0], right)
    assert 0 < right.mean() < 0.2


@pytest.mark.slow
def test_task_and_talk_holds_out_whole_objects_and_trains_on_its_mistakes():
    learner, state, data = started(TaskAndTalk)
    train, held = (np.asarray(side.rows[: side.size]) for side in state.split)
    assert (len(train), len(held)) == (51 * 6, 13 * 6)
    assert not set(train // 6) & set(held // 6)

    class Spy:
        test = learner.test

        def step_on(self, key, state, data, frequencies):
            return frequencies

    frequencies = jax.jit(lambda *x: TaskAndTalk().transition()(Spy(), *x))(KEY, state, data)
    played = jax.jit(lambda *x: learner.test(*x, len(train), held_out=False))(KEY, state, data)
    wrong = train[np.asarray(played.right[:, 0]) == 0]
    assert frequencies[train].sum() == pytest.approx(1)
    assert frequencies[wrong].sum() == pytest.approx(0.8 + 0.2 * len(wrong) / len(train))


def test_posdis_in_a_task_is_1_if_each_reply_is_the_attribute_that_is_asked():
    meanings = TaskAndTalk().meanings()
    asked = np.take_along_axis(meanings, task_and_talk.TASKS[np.arange(len(meanings)) % 6], axis=1)
    for messages, expected in ((asked, 1), ((asked + asked[:, ::-1]) % 4, 0)):
        found = task_and_talk.posdis_in_task(emjax.Language(meanings, messages, None))
        assert found == pytest.approx(expected)


@pytest.mark.parametrize("variant", ["lazimpa", slow("standard"), slow("lazy"), slow("impatient")])
def test_abbreviations_losses_equal_a_plain_loop_over_prefixes(variant):
    settings = {"variant": variant, "vocab_size": 4, "message_length": 4, "values": 3}
    learner, state, data = started(Abbreviation, **settings, patience=1, baseline="none")
    played = jax.device_get(jax.jit(learner.interact)(KEY, state, data).replace(key=None))
    _, recorded = jax.jit(learner.step)(KEY, state, data)
    (turn,) = played.turns
    hear = jax.jit(learner.listener.apply)
    # The listener hears each prefix as if it were a whole message.
    guesses = [hear(state.params["listener"], turn.message[:, :n])[:, 0] for n in range(1, 5)]
    guesses = jax.device_get(guesses)
    losses, rights, entropies, lengths = [], [], [], []
    for row, message in enumerate(np.argmax(turn.message, axis=-1).tolist()):
        lengths.append([*message, 0].index(0))
        places, target = range(min(lengths[-1] + 1, 4)), int(played.batch.meanings[row, 0])
        each = [-special.log_softmax(guesses[place][row])[target] for place in places]
        losses.append(np.mean(each) if variant in ("impatient", "lazimpa") else each[-1])
        rights.append(np.argmax(guesses[places[-1]][row]) == target)
        policies = special.softmax(np.asarray(turn.logits[row])[places], axis=-1)
        entropies.append(special.entr(policies).sum(axis=-1).mean())
    assert len(set(lengths)) > 3
    np.testing.assert_allclose(played.loss, losses, rtol=1e-4)
    cost = 0.2 * np.mean(rights) * (variant in ("lazy", "lazimpa"))
    policy = np.mean((np.array(losses) + cost * np.array(lengths)) * turn.log_prob)
    bonus = Abbreviation().entropy_weight * np.mean(entropies)
    assert recorded["speaker_loss"] == pytest.approx(policy - bonus, rel=1e-4)


@pytest.mark.slow
def test_generalizations_reward_and_bonus_are_means():
    learner, state, data = started(Generalization, values=4, attributes=3, baseline="none")
    played = jax.device_get(jax.jit(learner.interact)(KEY, state, data).replace(key=None))
    _, recorded = jax.jit(learner.step)(KEY, state, data)
    log_p = special.log_softmax(played.guess, axis=-1)
    reward = np.take_along_axis(log_p, np.asarray(played.batch.meanings)[..., None], 2).mean((1, 2))
    assert recorded["policy_loss"] == pytest.approx(
        -np.mean(reward * played.turns[0].log_prob), rel=1e-4
    )
    entropy = special.entr(special.softmax(played.turns[0].logits, axis=-1)).sum(axis=-1).mean()
    assert recorded["bonus"] == pytest.approx(-Generalization().entropy_weight * entropy, rel=1e-4)


@pytest.mark.slow
def test_generalizations_figures_leave_out_pairs_that_have_not_mastered_training(tmp_path):
    settings = {"values": 5, "width": 8, "batch_size": 8, "steps": 2, "teaching_steps": 2}
    results = emjax.train(Generalization, **settings, stop_at=1, seeds=3, workdir=tmp_path)

    def points(draw, reached):
        # An untrained speaker may have one message, and then its posdis is undefined.
        changes = [{"reached": x, "posdis": seed / 4} for seed, x in enumerate(reached)]
        rows = [row | change for row, change in zip(results.rows, changes, strict=True)]
        draw(axes := Figure().subplots(), dataclasses.replace(results, rows=rows))
        drawn = [x.get_offsets() for x in axes.collections] + [x.get_xydata() for x in axes.lines]
        return sum(map(len, drawn))

    for draw in Generalization().figures().values():
        assert points(draw, (1, 0, 1)) == 2
        assert points(draw, (None, None, None)) == 3
        with pytest.raises(emjax.Error, match="No pair has mastered"):
            points(draw, (0, 0, 0))


def test_the_majority_is_that_of_a_count():
    scores = np.random.default_rng(0).normal(size=(5, 200, 4))
    for row, chosen in enumerate(imitation.majority(scores).tolist()):
        votes = collections.Counter(scores[:, row].argmax(axis=1).tolist())
        tied = [candidate for candidate in votes if votes[candidate] == max(votes.values())]
        assert chosen == max(tied, key=special.softmax(scores[:, row], axis=1).sum(0).__getitem__)


def test_the_teacher_is_the_best_of_its_class():
    records, classes = jnp.array([3.0, 0, 5, 1, 4, 2]), set()
    for key in jax.random.split(KEY, 20):
        teacher, students = imitation.teacher_and_students(key, records, 3)
        assert len({int(teacher), *students.tolist()}) == 3
        assert records[teacher] > records[students].max()
        classes.add(frozenset(students.tolist()))
    assert len(classes) > 5


@pytest.mark.slow
def test_students_alone_move_towards_their_teacher_and_only_when_a_lesson_is_due():
    settings = {"speakers": 4, "listeners": 2, "class_size": 3, "imitate_every": 2}
    learner, state, data = started(Imitating, **FEATURES, **settings, learning_rate=0.02)
    population = learner.inner

    @jax.jit
    def said(state):
        pairs = (population.member(state, speaker) for speaker in range(4))
        return jnp.stack([population.learner.language(pair, data).messages for pair in pairs])

    def lesson(number, state):
        return population.imitate(
            jax.random.fold_in(KEY, number), state, data, 2, jnp.array([0, 3])
        )

    taught = jax.jit(lambda state: jax.lax.fori_loop(0, 150, lesson, state))(state)
    before, after = ((x == x[2]).mean(axis=(1, 2)) for x in map(said, (state, taught)))
    assert before[jnp.array([0, 3])].max() < 0.4 < 0.8 < after[jnp.array([0, 3])].min()
    for untaught in (1, 2):
        chex.assert_trees_all_equal(*(population.member(x, untaught) for x in (state, taught)))

    step, plain = jax.jit(learner.step), jax.jit(population.step)
    for students in (0, 2):
        with_lesson, without = (x(KEY, state, data)[0] for x in (step, plain))
        kernels = (
            x.params["speaker"]["params"]["output"]["kernel"] for x in (with_lesson, without)
        )
        assert np.sum(np.abs(np.subtract(*kernels)).max(axis=(1, 2)) > 1e-4) == students
        state = with_lesson


@pytest.mark.parametrize("experiment", [TaskAndTalk, Abbreviation, Generalization, Imitating])
def test_the_presets_are_sweeps_that_could_train(experiment):
    for preset in ("reduced", "paper"):
        sweep, (options, _) = interpret(experiment, preset, {}), options_of(experiment, preset, {})
        assert len(sweep.jobs) > 2
        assert options.seeds == {"reduced": 2, "paper": 10}[preset]
        learner, data = sweep.jobs[0].learner, sweep.jobs[0].inputs.shapes()
        _, recorded = jax.eval_shape(
            learner.step, KEY, jax.eval_shape(learner.init, KEY, data), data
        )
        assert "batch_acc" in recorded


@pytest.mark.thorough
@pytest.mark.usefixtures("optimised")
@pytest.mark.figures
def test_lazimpa_shortens_messages_and_draws_them_by_rank(tmp_path):
    settings = {"values": 8, "vocab_size": 10, "message_length": 6, "width": 32, "batch_size": 128}
    results = emjax.train(
        Abbreviation, **settings, variant="standard,lazimpa", steps=1500, seeds=2, workdir=tmp_path
    )
    standard, lazimpa = (
        np.mean([[x["weighted_length"], x["train_acc"]] for x in results.where(variant=v).rows], 0)
        for v in ("standard", "lazimpa")
    )
    assert lazimpa[0] < 0.6 * standard[0]
    assert lazimpa[1] > 0.8
    assert 'id="own_length_by_rank"' in emjax.report(tmp_path).read_text("utf-8")


def test_the_rare_values_split_is_eggs_and_each_value_is_drawn_about_as_often():
    learner, data = built_from(RareValues, width=2, generations=1)
    train, held = split = jax.device_get(jax.jit(learner.split)(KEY, data))
    meanings = np.array(data.meanings)
    trained, tested = (meanings[side.rows[: side.size]] for side in (train, held))
    assert sorted(map(tuple, trained[(trained == 0).any(axis=1)])) == [(0, 0), (0, 1), (1, 0)]
    assert collections.Counter((tested == 0).any(axis=1).tolist()) == {True: 196, False: 980}

    class Weights:
        def step_on(self, key, state, data, frequencies):
            return frequencies

    state = types.SimpleNamespace(split=split)
    weights = np.array(RareValues().transition()(Weights(), KEY, state, data))
    shares = np.bincount(trained[:, 0], weights[train.rows[: train.size]])
    assert 0.6 < shares.min() / shares.mean() < shares.max() / shares.mean() < 1.4


@pytest.mark.slow
@pytest.mark.usefixtures("optimised")
def test_routing_agents_say_the_rare_value_and_its_columns_count_whole_pairs(tmp_path):
    small = {"values": 12, "vocab_size": 16, "width": 32, "batch_size": 64, "generations": 1}
    budget = {"steps": 1500, "entropy_cooling_steps": 1500, "seeds": 2}
    results = emjax.train(RareValues, **small, **budget, workdir=tmp_path)
    assert np.mean([row["rare_acc"] for row in results.rows]) > 0.4  # Chance is 1/144.
    language, (speaker, listener) = results.language(results.rows[0]), emjax.load(tmp_path, seed=0)
    tested = language.meanings[language.holdout]
    right, is_rare = (listener(speaker(tested)) == tested).all(axis=1), (tested == 0).any(axis=1)
    found = results.rows[0]["rare_acc"], results.rows[0]["random_acc"]
    assert found == pytest.approx((right[is_rare].mean(), right[~is_rare].mean()))


def test_a_pick_among_colours_earns_the_studys_reward_on_a_users_own_chips(tmp_path):
    chips = np.random.default_rng(0).uniform(0, 60, (6, 3)).round(2)
    lines = [f"{n}\tA\t{light}\t{a}\t{b}" for n, (light, a, b) in enumerate(chips, 1)]
    (path := tmp_path / "chart.txt").write_text("\n".join(["#cnum\tV\tL*\ta*\tb*", *lines]))
    learner, state, data = started(ColourNaming, features=str(path), generations=1)
    played = jax.jit(learner.interact)(KEY, state, data)
    rewards = np.exp(-0.001 * spatial.distance.cdist(chips, chips) ** 2)[played.batch.objects]
    expected = np.sum(special.softmax(played.guess[:, 0], axis=1) * rewards, axis=1)
    np.testing.assert_allclose(played.right[:, 0], expected, rtol=1e-4)
    path.write_text("x,y\n1.5,2.5\n3.5,0.5\n")
    colour_naming.chips_of.cache_clear()
    with pytest.raises(emjax.Error, match="needs three numbers for each chip"):
        built_from(ColourNaming, features=str(path))


@pytest.mark.thorough
@pytest.mark.figures
@pytest.mark.usefixtures("optimised")
def test_talking_gives_colour_names_near_the_bound_and_learning_alone_simpler_ones(tmp_path):
    settings = {"method": ["ilm", "naive"], "vocab_size": 6, "generations": 3, "seeds": 2}
    rows = emjax.train(ColourNaming, **settings, workdir=tmp_path).where(generation=3).rows
    both, alone = rows[:2], rows[2:]
    assert all(row["complexity"] > 1.3 and row["inefficiency"] < 0.19 for row in both)
    assert all(row["complexity"] < 1 for row in alone)
    emjax.report(tmp_path)
    for name in ("against_the_bound", "maps"):
        assert (tmp_path / f"report/own_{name}.png").exists()
