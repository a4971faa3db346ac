import gzip
import itertools
import json
from functools import partial

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import emjax
from emjax import ILMSymbolic, losses
from emjax.authoring.assembly import assemble
from emjax.games.splits import Pool
from emjax.interaction import Language
from emjax.learners.imitation import first_occurrences
from emjax.store.workdir import Workdir
from emjax.sweep.grid import Run
from tests.support import built, loss_and_gradients, outputs, read_csv, spoken, states, thorough

KEY = jax.random.key(0)
SMALL = {"values": 6, "holdout_size": 6, "message_length": 3, "width": 32, "batch_size": 32}
# The filter bites here: a training meaning differs from each held-out one in two attributes.
FILTERED = SMALL | {"attributes": 3, "values": 5, "most_shared": 1, "holdout_size": 4}


def counted(pool):
    return jax.tree.map(lambda x: np.asarray(x)[: pool.size], pool.rows)


@pytest.fixture(scope="module")
def chain():
    point = ILMSymbolic(**FILTERED, link="rl", generations=2)
    return point, states(point)


@pytest.mark.slow
def test_the_filter_removes_exactly_the_near_neighbours(chain):
    point, seen = chain
    meanings, split = point.meanings(), seen[0][0].split
    shared = (meanings[:, None] == meanings[counted(split.holdout)]).sum(-1).max(-1)
    assert sorted(counted(split.train)) == np.flatnonzero(shared <= 1).tolist()
    assert len(set(counted(split.holdout))) == 4
    for entered, _ in seen:
        chex.assert_trees_all_equal(entered.split, split)


def test_no_held_out_meaning_reaches_any_training_phase(chain):
    point, seen = chain
    split, data = seen[0][0].split, point.meanings()
    # If training saw a meaning outside the training set, scrambling those would change it.
    outside = np.setdiff1d(np.arange(len(data)), counted(split.train))
    scrambled = data.copy()
    scrambled[outside] = (data[outside] + 1) % 5
    for (_, found), (_, expected) in zip(
        states(point, emjax.Data(scrambled), seen[0][0]), seen, strict=True
    ):
        chex.assert_trees_all_equal(found.params, expected.params)


def test_a_student_starts_from_fresh_weights_and_each_phase_from_a_fresh_optimiser(chain):
    point, ((first, teacher), (student, spoken), (listening, heard), (playing, _)) = chain
    phase = assemble(point).phases[1]
    other_teacher = teacher._replace(params=jax.tree.map(lambda x: x + 1, teacher.params))
    key = jax.random.fold_in(KEY, 1)
    other = jax.jit(phase.enter, static_argnums=0)(
        phase.learner, key, other_teacher, assemble(point).inputs.read()
    )
    chex.assert_trees_all_equal(other.params, student.params)
    differs = jax.tree.map(lambda a, b: (a != b).all(), first.params, student.params)
    assert all(jax.tree.leaves(differs))

    assert any(x.any() for x in jax.tree.leaves(teacher.opt_state))
    for entered in (student, listening, playing):
        assert not any(x.any() for x in jax.tree.leaves(entered.opt_state))
    assert (
        teacher.terms["speaker_loss"]["reinforce"] > 0 == playing.terms["speaker_loss"]["reinforce"]
    )
    # Each network learns in its own phase, and both go on into play.
    chex.assert_trees_all_equal(spoken.params["listener"], student.params["listener"])
    chex.assert_trees_all_equal(heard.params["speaker"], spoken.params["speaker"])
    chex.assert_trees_all_equal(playing.params, heard.params)


def test_the_lesson_is_two_fifths_of_the_training_set_in_the_teachers_words(chain):
    point, ((_, teacher), (student, _), *_) = chain
    places, messages = counted(student.lesson)
    meanings = point.meanings()[counted(teacher.split.train)[places]]
    training = set(map(tuple, point.meanings()[counted(teacher.split.train)]))
    assert len(set(map(tuple, meanings))) == len(meanings) == round(0.4 * len(training))
    assert set(map(tuple, meanings)) <= training
    speak, shown = (
        partial(jax.jit(spoken), built(point)[0]),
        point.game().speaker_view(KEY, meanings),
    )
    np.testing.assert_array_equal(messages, speak(teacher.params, shown).message.argmax(-1))


def test_removing_duplicates_keeps_the_first_meaning_of_each_message():
    rows = np.random.default_rng(0).integers(3, size=(40, 3))
    firsts = np.unique(rows, axis=0, return_index=True)[1]
    assert np.flatnonzero(first_occurrences(jnp.asarray(rows))).tolist() == sorted(firsts)

    def lesson(duplicates):
        settings = SMALL | {"vocab_size": 2, "generations": 1, "duplicates": duplicates}
        ((entered, _),) = states(ILMSymbolic(**settings, method="naive"), steps=0)
        return [tuple(message) for message in counted(entered.lesson)[1]]

    assert lesson("remove") == list(dict.fromkeys(lesson("keep"))) != lesson("keep")


def test_an_untrained_speaker_has_far_fewer_messages_than_a_random_language():
    def uniqueness(first):
        ((entered, _),) = states(
            ILMSymbolic(method="naive", generations=1, first_language=first), steps=0
        )
        return emjax.metrics.uniqueness(entered.exam)

    assert uniqueness("untrained") < 0.4 < 0.9 < uniqueness("random")


def test_the_mean_rl_gradient_is_the_exact_one():
    settings = {"values": 2, "holdout_size": 1, "vocab_size": 2, "message_length": 2, "width": 4}
    point = ILMSymbolic(**settings, link="rl", entropy_weight=0, batch_size=3 * 50_000)
    learner, data = built(point)
    state = jax.jit(learner.init)(KEY, data)
    state, meanings = state._replace(terms={"speaker_loss": {"reinforce": 0.7}}), data.meanings[:3]

    def guess(params, messages):
        return learner.listener.apply(params["listener"], messages)

    messages = jax.nn.one_hot(jnp.array(list(itertools.product(range(2), repeat=2))), 2)

    @jax.jit
    def teach_the_listener(params):  # or else no message would earn more than another
        grads = jax.grad(lambda p: losses.cross_entropy(guess(p, messages), messages).mean())
        return jax.lax.fori_loop(
            0, 300, lambda _, p: jax.tree.map(lambda x, g: x - 0.3 * g, p, grads(p)), params
        )

    params = teach_the_listener(state.params)

    def expected_loss(params):
        shown = point.game().speaker_view(KEY, meanings)
        policy = jax.nn.softmax(spoken(learner, params, shown).logits)
        chance = (policy[:, None] * messages).sum(-1).prod(-1)  # [meanings, messages]
        guesses = guess(params, messages)
        reward = (guesses.argmax(-1) == meanings[:, None]).sum(-1)
        surprise = -(jax.nn.one_hot(meanings, 2)[:, None] * jax.nn.log_softmax(guesses)).sum((2, 3))
        return (jax.lax.stop_gradient(chance) * surprise - chance * reward).sum(1).mean()

    @jax.jit
    def sampled_gradients(params):
        batch = learner.game.deal(KEY, data, Pool.whole(jnp.arange(3)), jnp.arange(150_000) % 3)
        return loss_and_gradients(learner, state._replace(params=params), batch)[2]

    exact, sampled = jax.jit(jax.grad(expected_loss))(params), sampled_gradients(params)
    for agent in ("speaker", "listener"):
        a, b = (
            np.concatenate([x.ravel() for x in jax.tree.leaves(g[agent])]) for g in (exact, sampled)
        )
        assert np.linalg.norm(a) > 0.05
        assert np.linalg.norm(a - b) < 0.05 * np.linalg.norm(a)


@pytest.mark.parametrize("experiment", [ILMSymbolic, emjax.OneHot])
@pytest.mark.slow
def test_dropout_falls_on_training_alone(experiment):
    settings = (
        SMALL if experiment is ILMSymbolic else {"arch": "gru", "width": 32, "link": "softmax"}
    )
    plain, dropping = (
        assemble(experiment(**settings, dropout=rate, generations=2)).phases for rate in (0, 0.5)
    )
    data = jax.device_put(assemble(experiment(**settings)).inputs.read())
    state = None
    for without, phase in zip(plain[:2], dropping, strict=False):  # Play, and the speaker's lesson.
        state = jax.jit(partial(phase.enter, phase.learner))(KEY, state, data)

        def outcome(learner, state=state):
            trained = learner.step(KEY, state, data)[1]
            return (
                trained.get("listener_loss", trained.get("speaker_loss")),
                learner.evaluate(KEY, state, data),
                learner.language(state, data),
            )

        (loss, *tested), (plain_loss, *same) = (
            jax.jit(partial(outcome, x.learner))() for x in (phase, without)
        )
        assert abs(loss - plain_loss) > 1e-5
        chex.assert_trees_all_close(tested, same, atol=1e-6)


def train(workdir, **settings):
    defaults = {"seeds": 2, "generations": 2, "steps": 2500, "supervised_steps": 300}
    return emjax.train(ILMSymbolic, workdir=workdir, **SMALL | defaults | settings).rows


@pytest.mark.parametrize(("link", "bar"), [thorough("softmax", 0.9), ("rl", 0.6)])
@pytest.mark.usefixtures("optimised")
@pytest.mark.slow
def test_generations_learn_and_pass_their_language_on(tmp_path, link, bar):
    rows = train(tmp_path, link=link, entropy_weight=0.1)  # RL explores too little at 0.01
    assert [(row["seed"], row["generation"]) for row in rows] == [(0, 1), (0, 2), (1, 1), (1, 2)]
    assert all(row["train_acc"] > bar for row in rows)  # chance is 1/6
    steps = [[row[f"{x}_steps"] for x in ("speaker", "listener", "end_to_end")] for row in rows]
    assert steps[:2] == [[None, None, 2500], [300, 300, 2500]]
    lessons = [row for row in read_csv(tmp_path / "curves.csv") if row["phase"] == "speaker"]
    assert [float(row["train_acc"]) > 0.95 for row in lessons if row["step"] == "300"] == [True] * 2

    assert len(list(tmp_path.glob("languages/*"))) == 4
    text = (tmp_path / "languages/setting0_seed1_generation2.jsonl").read_text()
    held = [line for line in map(json.loads, text.splitlines()) if line["holdout"]]
    meanings, messages = ([line[key] for line in held] for key in ("meaning", "message"))
    speaker, listener = emjax.load(tmp_path, seed=1)
    np.testing.assert_array_equal(speaker(meanings), messages)
    right, last = listener(messages) == meanings, rows[-1]
    assert last["holdout_acc_discrete"] == pytest.approx(right.mean())
    assert last["uniqueness"] == emjax.metrics.uniqueness(messages)
    if link == "rl":
        assert last["holdout_acc"] == last["holdout_acc_discrete"]
        assert last["holdout_acc_exact"] == pytest.approx(right.all(1).mean())


@pytest.mark.thorough
@pytest.mark.parametrize(
    "settings",
    [
        {"arch": "lstm", "listener_arch": "transformer", "link": "straight_through"},
        {
            "arch": "transformer",
            "listener_arch": "lstm",
            "attention": "speaker",
            "link": "gumbel",
            "entropy_weight": 0.1,
        },
    ],
    ids=lambda settings: settings["arch"],
)
@pytest.mark.usefixtures("optimised")
def test_the_attention_papers_agents_learn_to_reconstruct(tmp_path, settings):
    rows = train(
        tmp_path,
        **settings,
        generations=1,
        supervised_steps=None,
        message_length=2,
        vocab_size=8,
        optimizer="adam",
        steps=1500,
    )
    assert all(row["train_acc"] > 0.6 for row in rows)  # chance is 1/6
    assert all(row["holdout_acc"] == row["holdout_acc_discrete"] for row in rows)


@pytest.mark.slow
def test_raising_generations_continues_a_chain_and_raising_steps_is_refused(tmp_path):
    settings = {"steps": 30, "supervised_steps": 20, "method": ["ilm", "equal_steps"]}
    rows = train(tmp_path / "direct", generations=3, **settings)
    train(tmp_path / "raised", generations=2, **settings)
    train(tmp_path / "raised", generations=3, **settings)
    assert outputs(tmp_path / "raised") == outputs(tmp_path / "direct")
    with pytest.raises(emjax.Error, match="raising --steps=30 would change"):
        train(tmp_path / "raised", generations=3, **settings | {"steps": 40})

    ilm, control = ([r for r in rows if r["method"] == method] for method in settings["method"])
    assert ilm[0]["train_acc"] == control[0]["train_acc"]
    assert [(row["speaker_steps"], row["end_to_end_steps"]) for row in control] == [(None, 30)] * 6


def test_the_control_keeps_its_agent_and_its_optimiser():
    (_, first), (second, _) = states(ILMSymbolic(**SMALL, method="equal_steps", generations=2))
    chex.assert_trees_all_equal(first, second)


@pytest.mark.slow
def test_naive_students_stop_at_their_threshold_and_the_language_collapses(tmp_path):
    settings = {"values": 10, "holdout_size": 30, "naive_threshold": 0.9}
    rows = train(tmp_path, method="naive", generations=12, supervised_steps=1000, **settings)
    first, last = ([row for row in rows if row["generation"] == g] for g in (1, 12))
    for before, after in zip(first, last, strict=True):
        assert after["uniqueness"] < before["uniqueness"] / 2
        assert 1 <= after["speaker_steps"] < before["speaker_steps"] < 1000
        assert after["steps"] is after["link"] is after["end_to_end_steps"] is None
    assert emjax.load(tmp_path, seed=0).listener is None


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"values": 11}, "--holdout_size=128 leaves nothing"),
        ({"values": 4, "attributes": 5}, "--most_shared=2 would leave about 0 of the 1024"),
    ],
)
def test_a_space_too_small_for_its_held_out_set_is_refused(settings, message):
    with pytest.raises(emjax.Error, match=message):
        emjax.build(ILMSymbolic, **settings)


def test_a_large_language_is_kept_whole_and_zipped(tmp_path):
    meanings = ILMSymbolic(values=101).meanings()
    language = meanings, meanings[:, ::-1], meanings[:, 0] == 100
    Workdir(tmp_path).outcome(Run(0, 1), 2).write(Language(*language))
    with gzip.open(tmp_path / "languages/setting0_seed1_generation2.jsonl.gz") as file:
        lines = [json.loads(line) for line in file]
    assert len(lines) == 101**2
    assert lines[-2] == {"meaning": [100, 99], "message": [99, 100], "holdout": True}
