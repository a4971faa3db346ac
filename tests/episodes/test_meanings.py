"""Episodes about meanings: their split, language, dictionary, populations, chains and teams."""

import json
import subprocess
import sys
from dataclasses import dataclass

import chex
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy

import emjax
from emjax.authoring.assembly import assemble
from examples.maze import Maze
from examples.vault import Heist
from tests.episodes.about_meanings import WORLDS, Field, Lock, Meaningful
from tests.support import built_from, read_csv, read_language, states

KEY = jax.random.key(0)
TINY = {"width": 8, "batch_size": 8, "eval_episodes": 64}


class Reader(nn.Module):
    """The reader says one digit a step, plus 1. The typist enters what it hears, less 1."""

    def __call__(self, memory, seen, heard, step):
        digit = seen[:, :8].reshape(-1, 2, 4).argmax(axis=-1)[jnp.arange(len(step)), step % 2]
        return memory, heard[:, 0, 0, 1:5], jax.nn.one_hot(digit + 1, 16)[:, None]


@dataclass(frozen=True, kw_only=True)
class Scripted(Meaningful):
    def agents(self):
        return super().agents() | dict.fromkeys(self.roles().values(), Reader())


def finished_language(point):
    job = assemble(point)
    data = job.inputs.read()
    found = jax.jit(lambda: job.learner.language(job.learner.init(KEY, data), data))()
    return job.measures.finish(jax.device_get(found)), job.measures


@pytest.mark.parametrize("holdout", ["random", "classes", "combinations"])
def test_a_seed_has_the_split_that_it_has_in_a_game_of_one_round(holdout):
    flags = {"holdout": holdout, "holdout_fraction": 0.25, "validation_fraction": 0.2}
    ours, theirs = (
        learner.split(KEY, data)
        for learner, data in (
            built_from(Meaningful, **flags),
            built_from(emjax.ReconstructionGame, values=4, attributes=2, **flags),
        )
    )
    chex.assert_trees_all_equal(ours, theirs)


def test_each_side_has_its_own_reward_in_which_each_meaning_counts_once():
    class Till(Lock):
        def step_env(self, key, state, actions):
            seen, later, _, *rest = super().step_env(key, state, actions)
            return seen, later, dict.fromkeys(self.agents, 4 * state[0][0] + state[0][1]), *rest

    class Own(Scripted):
        def make_environment(self):
            return Till()

        def split(self, key):
            return {"holdout": [1, 2, 15], "validation": [7, 8]}

    learner, data = built_from(Own, eval_episodes=1500)
    found = jax.jit(lambda: learner.evaluate(KEY, learner.init(KEY, data), data))()
    rewards = [found[x] for x in ("reward", "holdout_reward", "val_reward")]
    assert rewards == pytest.approx([3 * (120 - 33) / 11, 3 * 6, 3 * 7.5], rel=1e-5)
    assert found["success"] == found["holdout_success"] == 1


@pytest.mark.slow
@pytest.mark.parametrize("settings", [{"generations": 2}, {"members": 2, "holdout": "classes"}])
def test_nothing_that_is_held_out_reaches_training(settings):
    point = Meaningful(**TINY, **settings, validation_fraction=0.25)
    usual, data = states(point), assemble(point).inputs.read()
    first = usual[0][0]
    meanings = np.array(data.meanings)
    for side in (first.split.holdout, first.split.validation):
        meanings[side.rows[: side.size]] = 3 - meanings[side.rows[: side.size]]
    changed = states(point, data._replace(meanings=meanings), first)
    chex.assert_trees_all_equal(*([after.params for _, after in x] for x in (usual, changed)))
    meanings[first.split.train.rows] = 0
    other = states(point, data._replace(meanings=meanings), first)
    with pytest.raises(AssertionError):
        chex.assert_trees_all_equal(usual[-1][1].params, other[-1][1].params)


def test_the_language_is_what_is_heard_of_each_meaning_and_the_dictionary_what_that_does():
    language, measures = finished_language(Scripted())
    assert language.messages.tolist() == (language.meanings + 1).tolist()
    found = measures.of_language(language)
    distances = [scipy.spatial.distance.pdist(x, "hamming") for x in language[:2]]
    assert scipy.stats.spearmanr(*distances).statistic == pytest.approx(1)
    assert (found["topsim"], found["posdis"], found["dictionary_score"]) == pytest.approx((1, 1, 1))
    dictionary = emjax.analysis.dictionary_arrays.stored(language.trials)
    entries = {x.symbol: dictionary.meaning_of(x) for x in dictionary.entries}
    assert entries == {x + 1: f"next action = {x}" for x in range(4)}


@pytest.mark.slow
def test_a_speaker_that_always_says_the_same_has_no_topsim_however_long_its_episodes_are():
    class Corridor(Field):
        def step_env(self, key, state, actions):
            (goal, cell), rewards = state, dict.fromkeys(self.agents, 0)
            return self._seen(*state), (goal, cell + 1), rewards, {"__all__": cell[0] > goal[0]}, {}

        def reset(self, key, meaning):
            return self._seen(meaning, meaning), (meaning, jnp.zeros(2, int))

    class Drone(nn.Module):
        def __call__(self, memory, seen, heard):
            return memory, jnp.zeros((len(seen), 4)), jnp.zeros((len(seen), 1, 16))

    class Own(Meaningful):
        def make_environment(self):
            return Corridor()

        def agents(self):
            return super().agents() | dict.fromkeys(self.roles().values(), Drone())

    language, measures = finished_language(Own(world="field"))
    assert language.messages.shape == (25, 1)
    assert not measures.of_language(language)["topsim"] > 0
    language, _ = finished_language(Own(world="field", language_steps=3))
    assert list(map(len, language.messages)) == np.minimum(language.meanings[:, 0] + 1, 3).tolist()


def test_an_environment_must_take_the_meaning_and_a_split_needs_meanings():
    class Unaware(Heist):
        def meanings(self):
            return [[0], [1], [2], [3]]

    class Empty(Heist):
        def split(self, key):
            return [0]

    with pytest.raises(emjax.Error, match=r"Vault.reset\(\) must take \(key, meaning\)"):
        emjax.build(Unaware)
    with pytest.raises(emjax.Error, match=r"Empty.split\(\) needs meanings\(\)"):
        emjax.build(Empty)
    with pytest.raises(emjax.Error, match="--holdout=colour is not one of"):
        emjax.build(Meaningful, holdout="colour")


def test_on_a_graph_the_first_agent_meets_only_its_neighbours_in_every_other_role():
    population, _ = built_from(Meaningful, world="kitchen", members=6, graph="ring")
    teams = jax.vmap(population.pairing)(jax.random.split(KEY, 200))
    first, *others = (np.array(teams[role]) for role in WORLDS["kitchen"].agents)
    assert all(set(((x - first) % 6).ravel()) == {5, 0, 1} for x in others)
    assert (others[0] != others[1]).any()


@pytest.mark.slow
@pytest.mark.parametrize("sharing", ["none", "all"])
def test_a_population_of_one_team_steps_as_that_team_does(sharing):
    learner, data = built_from(
        Meaningful, **TINY, optimizer="sgd", sharing=sharing, critic="pooled"
    )
    population = emjax.learners.Population(learner)
    alone, together = (
        jax.jit(lambda x=x: x.step(KEY, x.init(KEY, data), data)[0].params)()
        for x in (learner, population)
    )
    chex.assert_trees_all_close(alone, jax.tree.map(lambda x: x[0], together), atol=1e-6)


@pytest.mark.slow
def test_a_lesson_has_a_share_of_the_training_meanings_and_what_the_teachers_did():
    phases = assemble(point := Scripted(**TINY, generations=2, lesson_fraction=0.5)).phases
    data = assemble(point).inputs.read()
    teacher = jax.jit(phases[0].learner.init)(KEY, data)
    lesson = jax.device_get(jax.jit(phases[1].begin)(KEY, teacher, data).lesson)
    (_, meanings), (actions, messages) = jax.tree.map(lambda x: x[: lesson.size], lesson.rows)
    taught, trained = set(map(tuple, meanings[:, 0])), data.meanings[teacher.split.train.rows]
    assert len(taught) == 6
    assert taught < set(map(tuple, trained))
    assert (actions[:, :, 1:, 1] == meanings).all()
    assert (messages[:, :, :2, 0, 0] == meanings + 1).all()


@pytest.mark.slow
def test_a_chain_and_a_population_need_no_meanings():
    for settings in ({"generations": 2}, {"members": 2}):
        job = assemble(emjax.Episodes(**TINY, **settings, sharing="all", vocab_size=2))
        state = None
        for phase in job.phases:
            state = jax.eval_shape(phase.begin, KEY, state, None)
            assert jax.eval_shape(phase.learner.step, KEY, state, None)[0] == state
            assert "reward" in jax.eval_shape(phase.learner.evaluate, KEY, state, None)


@pytest.mark.usefixtures("optimised")
@pytest.mark.parametrize(
    ("world", "settings"),
    [("lock", {"members": 3, "graph": "ring"}), ("kitchen", {"generations": 2})],
)
@pytest.mark.thorough
def test_users_environments_learn_in_a_population_and_in_a_chain(tmp_path, world, settings):
    budget = {"steps": 500, "eval_every": 500, "eval_episodes": 1000, "seeds": 1}
    rows = emjax.train(Meaningful, world=world, **settings, **budget, workdir=tmp_path).rows
    assert all(row["success"] > 0.7 > 0.3 > row["success_scrambled"] for row in rows)
    if "members" in settings:
        assert rows[0]["reward_by_distance.1"] > 0.7
        assert len(list(tmp_path.glob("languages/*"))) == 3
        assert emjax.load(tmp_path, speaker=2, listener=1).play(24).info["success"].mean() > 0.5
    else:
        (lesson,) = [x for x in read_csv(tmp_path / "curves.csv") if x["phase"] == "team"]
        assert float(lesson["batch_acc"]) > 0.8
        assert 0.3 < float(lesson["success"]) < rows[1]["success"]


@pytest.fixture(scope="module")
def maze(tmp_path_factory):
    budget = {"steps": 300, "eval_every": 300, "eval_episodes": 500}
    return emjax.train(Maze, seeds=2, **budget, workdir=tmp_path_factory.mktemp("maze"))


@pytest.mark.slow
def test_a_loaded_team_plays_given_meanings_and_hears_forced_messages(maze):
    team, row = emjax.load(maze.workdir, seed=0), maze.rows[0]
    meanings, messages, holdout = read_language(maze.workdir, row)
    own = team.play(meanings=meanings)
    assert own.messages[:, 0, 0].tolist() == messages
    assert (team.holdout == holdout).all()
    assert own.info["success"][~holdout].mean() == pytest.approx(row["success"])
    assert row["success"] > 0.5
    assert own.rewards.sum(axis=1)[holdout].mean() == pytest.approx(row["holdout_reward"], abs=1e-5)
    told = team.play(meanings=meanings, messages={"guide": messages[::-1]})
    assert (told.actions == own.actions[::-1]).all()
    assert (team.play(meanings=meanings, messages={"guide": [-1, -1]}).actions == own.actions).all()
    assert set(map(tuple, team.play(100).meanings)) == set(map(tuple, meanings[~holdout]))
    for given, message in (
        ({"meanings": [[0, 5]]}, r"values up to \[4, 4\]"),
        ({"messages": {"guide": [0, 8]}}, "symbols from 0 to 7"),
        ({"messages": {"guide": [0]}}, r"needs the shape \[2\]"),
        ({"messages": {"ghost": [0, 0]}}, "none of the agents guide, walker"),
    ):
        with pytest.raises(emjax.Error, match=message):
            team.play(**given)


@pytest.mark.slow
def test_cross_play_is_the_reward_of_a_team_with_another_runs_guide(maze):
    first, second = (emjax.load(maze.workdir, seed=seed) for seed in (0, 1))
    mixed = first.with_agent("guide", second).play(meanings=first.meanings)
    assert (mixed.messages[:, 0, 0] == second.play(meanings=first.meanings).messages[:, 0, 0]).all()
    matrix = emjax.cross_play(maze.workdir).to_numpy()
    assert matrix[1, 0] == pytest.approx(mixed.rewards.sum(axis=1).mean(), abs=1e-5)
    own = emjax.cross_play(maze.workdir, objects="held_out").to_numpy().diagonal()
    assert own == pytest.approx([row["holdout_reward"] for row in maze.rows], abs=1e-5)
    assert emjax.cross_play(maze.workdir, relabel="places").to_numpy()[1, 0] > matrix[1, 0]


@pytest.mark.slow
def test_the_language_is_measured_like_any_other_and_the_report_reads_as_words(maze):
    row = maze.rows[0]
    path = maze.workdir / "languages" / f"{row['run']}_generation1.jsonl"
    command = [sys.executable, "-m", "experiments.measure", path, "--json"]
    assert json.loads(subprocess.check_output(command))["posdis"] == pytest.approx(row["posdis"])
    dictionary = emjax.dictionary(emjax.load(maze.workdir, seed=0))
    assert dictionary.score == pytest.approx(row["dictionary_score"])
    page = emjax.report(maze.workdir, cross_play=True).read_text("utf-8")
    assert all(
        x in page for x in ("on its grid", "sends for each meaning", "one run&#39;s listener in")
    )
    start, step, *_ = read_csv(maze.workdir / "report/setting0_seed0_episode_words.csv")
    assert start["Afterwards"].startswith("The walker is at [2, 2], and the goal at")
    assert step["What happened"].startswith("guide: says ")
