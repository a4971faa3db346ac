"""An experiment is its settings and its documented hooks. It does not matter who wrote those."""

import dataclasses
import inspect
import re
from pathlib import Path

import jax
import numpy as np
import pytest

import emjax
from emjax import extend
from emjax.api import effects
from emjax.api.interpreting import interpret
from emjax.authoring.assembly import assemble
from emjax.authoring.hooks import hooks_of
from emjax.sweep.compilation import compilations_of
from emjax.sweep.keys import key_shape
from emjax.sweep.traces import digest_of_trace
from tests.catalog.support import GRU, subclass
from tests.support import outputs, slow

PAGE = (Path(__file__).parents[2] / "docs/api.md").read_text("utf-8")
SMALL = {"arch": "gru", "width": 8}
SETTINGS = {
    emjax.OneHot: SMALL,
    emjax.ILMSymbolic: SMALL | {"values": 6, "attributes": 4, "holdout_size": 4},
    emjax.ReconstructionGame: SMALL,
    emjax.ReferentialGame: SMALL | {"features": np.random.default_rng(0).random((80, 3))},
    emjax.Episodes: {"width": 8},
    emjax.Fashion: SMALL,
    emjax.ILMShapes: SMALL | {"size": 16},
}
EVERY = ["none", "speaker", "listener", "both"]


def job_of(kind, settings):
    """Without looking for any dataset."""
    given = kind.complete(settings)
    given = {name: x[0] if isinstance(x, list) else x for name, x in given.items()}
    return assemble(kind(**kind.fitted_defaults(given) | given))


@pytest.mark.parametrize("kind", [*SETTINGS, extend.Referential, extend.Reconstruction])
def test_each_name_is_a_setting_or_is_documented_and_there_are_few(kind):
    settings = {field.name for field in dataclasses.fields(kind)}
    names = {name for name in dir(kind) if not name.startswith("__")} - settings
    assert [name for name in names if not re.search(rf"`{name}[`(]", PAGE)] == []
    assert "terms" in names
    assert len(names) <= 35


def passing_on(base):
    def method(name):
        return lambda self, *given: getattr(super(kind, self), name)(*given)

    kind = subclass(base, **{name: method(name) for name in hooks_of(base)})
    return kind


def step_of(job):
    data, learner = job.inputs.shapes(), job.learner
    state = jax.eval_shape(learner.init, key_shape(), data)
    return job.settings.columns(), state, digest_of_trace(learner.step, key_shape(), state, data)


@pytest.mark.parametrize("base", [*list(SETTINGS)[:2], *map(slow, list(SETTINGS)[2:])])
def test_a_subclass_whose_hooks_only_call_super_takes_the_step_of_its_base(base):
    usual, own = (job_of(kind, SETTINGS[base]) for kind in (base, passing_on(base)))
    assert step_of(own) == step_of(usual)
    assert (own.traceable(), own.inputs.digests()) == (usual.traceable(), {})


@pytest.mark.slow
def test_helpers_may_have_the_names_that_emjax_uses_for_its_own_work(tmp_path):
    def helper(self, *given):
        raise AssertionError("emjax has called a user's helper")

    names = "_channel _learner _source _rules measure finish data legend imitates specs"
    helped = subclass(**dict.fromkeys(names.split(), helper))
    settings = GRU | {"noise": 0.3, "seeds": 1, "steps": 4, "eval_every": 2}
    emjax.train(emjax.OneHot, **settings, workdir=tmp_path / "base")
    emjax.train(helped, **settings, workdir=tmp_path / "helped")
    base, own = (outputs(tmp_path / name) for name in ("base", "helped"))
    assert own | {"results": own["results"].replace(",mine,", ",onehot,")} == base
    assert emjax.load(tmp_path / "helped").speaker([[0, 1]]).shape == (1, 2)


def test_the_hooks_of_one_kind_of_game_are_free_names_in_another():
    class Helped(emjax.Episodes):
        def speaker(self):
            return 6

        def agents(self):
            return {name: x.clone(width=self.speaker()) for name, x in super().agents().items()}

    assert {x.width for x in emjax.build(Helped)[0].agents.values()} == {6}
    assert assemble(subclass(hearing="keen")(**GRU)).learner.batch_size == 48


def compilations(kind):
    jobs = interpret(kind, None, GRU | {"attention": EVERY}).jobs
    return jobs, compilations_of(jobs)


@pytest.mark.parametrize(
    "kind", [subclass(), slow(emjax.OneHot), slow(passing_on(emjax.OneHot))], ids=str
)
def test_the_values_of_attention_share_one_compilation(kind):
    assert len(set(compilations(kind)[1])) == 1


def reading_the_setting(self):
    return {"attends": lambda played: float(self.attention == "both")}


def reading_the_weights(self):
    return {"parts": lambda played: float(played.turns[0].attention.shape[-1])}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("curves", "values"), [(reading_the_setting, [0, 0, 0, 1]), (reading_the_weights, [1, 2, 1, 2])]
)
def test_code_that_could_tell_a_gate_from_the_plain_agent_is_compiled_apart(curves, values):
    jobs, each = compilations(subclass(curves=curves))
    assert len(set(each)) == 4
    assert all("learning_rate" in x.traced and "attention" not in x.traced for x in each)
    for job, compilation, value in zip(jobs, each, values, strict=True):
        (phase,), found = job.phases_with(compilation.numbers(job)), []
        (curve,) = phase.learner.curves.values()
        noting = {
            "noted": lambda played, curve=curve, found=found: found.append(curve(played)) or 0
        }
        learner, data = dataclasses.replace(phase.learner, curves=noting), job.inputs.shapes()
        jax.eval_shape(learner.step, key_shape(), compilation.functions[0].shape.learner, data)
        assert found == [value]


@pytest.mark.slow
@pytest.mark.parametrize("kind", SETTINGS)
def test_every_setting_of_a_built_in_experiment_has_an_effect(kind):
    jobs = [job_of(kind, SETTINGS[kind])]
    assert effects.unused_settings(jobs, compilations_of(jobs)) == []


@dataclasses.dataclass(frozen=True, kw_only=True)
class Whole(extend.groups.Optimizer, extend.Experiment):
    """An experiment from the bare base, as docs/api.md describes one."""

    @extend.hook("a number of players", lambda x: isinstance(x, int))
    def players(self):
        return 2

    def rules(self):
        adapter = emjax.environments.Adapter(emjax.environments.SwitchRiddle(self.players()))
        return emjax.games.Episodic(adapter=adapter, horizon=2, message_shape=(1, 2))

    def agents(self):
        actors = dict.fromkeys(self.rules().roles, emjax.agents.Actor(2, 2, 1, 4))
        return actors | {"critic": emjax.agents.Critic(self.players(), 4)}

    def play(self):
        return self.rules().relive

    def terms(self):
        return {"policy": emjax.terms.ClippedPolicy(), "value": emjax.terms.value_loss}

    def phases(self, learner):
        return [emjax.Phase(emjax.learners.Proximal.of(learner, 1, 1), self.steps)]


def test_an_experiment_has_the_flags_of_its_groups_and_may_declare_a_hook():
    learner, data = emjax.build(Whole, batch_size=6)
    assert (learner.batch_size, data) == (6, None)
    assert "width" not in inspect.signature(Whole).parameters
    with pytest.raises(emjax.Error, match=r"Mine.players\(\) must give a number of players"):
        emjax.build(subclass(Whole, players=lambda self: "two"))
