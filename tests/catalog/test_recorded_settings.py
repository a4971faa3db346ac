"""Every setting in the results took effect, whichever methods a class has of its own."""

from dataclasses import dataclass, replace

import flax.linen as nn
import jax
import numpy as np
import optax
import pytest

import emjax
from emjax import agents, channels, games, terms
from emjax.api.interpreting import interpret
from emjax.authoring.assembly import assemble
from emjax.sweep.compilation import Compilation
from tests.support import TINY, built_from, slow

KEY = jax.random.key(0)
QUICK = TINY | {"arch": "gru", "width": 8, "seeds": 1, "steps": 2}
LEARNING = "channel", "terms", "play", "transition"


def passing_on(base, hooks):
    def method(name):
        return lambda self: getattr(super(subclass, self), name)()

    subclass = type("PassingOn", (base,), {name: method(name) for name in hooks})
    return subclass


@pytest.mark.parametrize(
    ("base", "hooks", "settings"),
    [
        (emjax.ReconstructionGame, LEARNING, {}),
        (emjax.ReferentialGame, LEARNING, {"features": np.random.default_rng(0).random((80, 3))}),
        (emjax.Episodes, (*LEARNING, "make_environment"), {"environment": "tiny_hanabi"}),
    ],
)
def test_a_subclass_has_the_defaults_of_its_base(base, hooks, settings):
    usual, own = (interpret(x, None, settings).axes for x in (base, passing_on(base, hooks)))
    assert own == usual


def with_own_rules(base, **fields):
    def rules(self):
        return games.Reconstruction(self.game(), (10, 10), **fields)

    return type("OwnRules", (base,), {"rules": rules})


@pytest.mark.parametrize(
    ("base", "fields", "settings", "held"),
    [
        (emjax.ReconstructionGame, {}, {"holdout_fraction": 0.05}, 5),
        (emjax.ReconstructionGame, {"holdout": 0.5}, {"holdout": "none"}, 0),
        (emjax.ReconstructionGame, {"holdout": 0.5}, {}, 50),
        (emjax.ILMSymbolic, {}, {"holdout_size": 7}, 7),
    ],
)
def test_the_flags_of_the_split_reach_a_users_rules(base, fields, settings, held):
    learner, data = built_from(with_own_rules(base, **fields), values=10, **settings)
    assert learner.split(KEY, data).holdout.size == held


def test_combinations_reach_them_too():
    flags = {"values": 10, "holdout": "combinations", "holdout_fraction": 0.85}
    learner, data = built_from(with_own_rules(emjax.ReconstructionGame), **flags)
    for key in jax.random.split(KEY, 4):
        train = jax.jit(learner.split)(key, data).train
        assert [len(set(x)) for x in np.array(data.meanings)[train.rows[: train.size]].T] == [
            10,
            10,
        ]


class Dot(nn.Module):
    @nn.compact
    def __call__(self, message, candidates):
        heard = nn.Dense(candidates.shape[-1])(message.sum(axis=1))
        return (heard[:, None] * candidates.sum(axis=2)).sum(axis=-1)


# For each hook: a method that uses no setting, and the settings that this leaves without effect.
OWN = {
    "transformation": (
        lambda self, agent: optax.sgd(0.1),
        "optimizer learning_rate listener_learning_rate schedule clip_norm",
    ),
    "terms": (
        lambda self: emjax.OneHot.terms(self) | {"speaker_loss": terms.Reinforce()},
        "entropy_weight entropy_cooling_steps speaker_reward baseline kl_weight ema_decay",
    ),
    "speaker": (
        lambda self: agents.GRUSpeaker(5, 3, 8),
        "vocab_size message_length heads start_symbol",
    ),
    "listener": (lambda self: Dot(), "listener_arch listener_width listener_attention"),
    "channel": (
        lambda self: channels.Gumbel(),
        "link speaker_reward baseline kl_weight ema_decay",
    ),
    "rules": (
        lambda self: replace(emjax.OneHot.rules(self), holdout=0.5, candidates=2),
        "holdout_fraction candidates",
    ),
    "split": (lambda self, key: np.arange(64) < 32, "holdout_fraction"),
    "play": (lambda self: emjax.learners.one_turn, ""),
    "game": (lambda self: games.Attributes((8, 8)), ""),
}


def unused(kind, **settings):
    from emjax.api import effects

    job = assemble(kind(width=8, **settings))
    return set(effects.unused_settings([job], [Compilation(job, job.traceable())]))


@pytest.mark.parametrize("hook", ["transformation", "terms", *map(slow, list(OWN)[2:])])
def test_each_hook_leaves_just_its_own_settings_unused(hook):
    method, names = OWN[hook]
    assert unused(type("Own", (emjax.OneHot,), {hook: method})) == set(names.split())


@pytest.mark.slow
def test_a_setting_that_is_read_only_in_a_step_is_used():
    class Late(emjax.OneHot):
        def terms(self):
            def cooled(played):
                return played.loss.mean() * (1 + self.entropy_cooling_steps)

            return {"listener_loss": cooled, "speaker_loss": terms.Reinforce()}

    assert unused(Late, arch="gru") == set(OWN["terms"][1].split()) - {"entropy_cooling_steps"}


@pytest.mark.slow
def test_a_flag_without_effect_is_not_recorded_and_a_list_of_it_is_refused(tmp_path, capsys):
    kind, points = type("Own", (emjax.OneHot,), {"transformation": OWN["transformation"][0]}), []
    with pytest.raises(emjax.Error, match=r"--learning_rate=0.1,0.2 would train the same runs"):
        emjax.train(kind, **QUICK, learning_rate=[0.1, 0.2], workdir=tmp_path)
    flags = {"optimizer": "rmsprop", "callback": points.append, "workdir": tmp_path}
    (row,) = emjax.train(kind, **QUICK | flags).rows
    assert (row["optimizer"], row["learning_rate"], row["batch_size"]) == (None, None, 48)
    assert "optimizer" not in points[0]["settings"]
    assert "does not use these, nor record them: --optimizer." in capsys.readouterr().err


@dataclass(frozen=True, kw_only=True)
class Scored(emjax.ILMSymbolic):
    plays_rounds: bool = emjax.extend.setting(False, "")

    def scores(self):
        def first_symbols(learner, key, state, data):
            if self.plays_rounds:
                return learner.test(key, state, data, rounds=8).loss.mean()
            return learner.language(state, data).messages[:, 0].sum()

        return {"first_symbols": first_symbols}


@pytest.mark.slow
def test_a_chain_of_speakers_alone_has_its_scores_or_is_refused(tmp_path):
    settings = {"method": "naive", "values": 4, "holdout_size": 4, "width": 8, "seeds": 1}
    settings |= {"generations": 2, "supervised_steps": 2, "message_length": 2, "workdir": tmp_path}
    with pytest.raises(emjax.Error, match="'first_symbols' uses `test`, which needs agents that"):
        emjax.train(Scored, **settings, plays_rounds=True)
    results = emjax.train(Scored, **settings)
    said = [results.language(row).messages[:, 0].sum() for row in results.rows]
    assert [row["first_symbols"] for row in results.rows] == said
