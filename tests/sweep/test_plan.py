import os
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import emjax
from emjax import OneHot
from emjax.authoring.assembly import assemble
from emjax.sweep import memory
from emjax.sweep.compilation import Compilation
from emjax.sweep.hosts import Hosts
from emjax.sweep.machine import Machine, Placement
from emjax.sweep.plan import plan, spread
from emjax.sweep.startup import start_jax
from tests.support import TINY, Toy, built, product

GIB = 2**30


@pytest.mark.parametrize("platform", ["cpu", "gpu"])
def test_a_planned_group_always_fits(platform):
    rng, tried = np.random.default_rng(0), 0
    for _ in range(2000):
        footprint = memory.Footprint(*map(int, 10 ** rng.uniform(1, 6, 4)))
        devices, budget = int(rng.integers(1, 9)), int(10 ** rng.uniform(4, 9))
        machine = Machine(platform, devices, budget, vectorize=int(rng.choice([0, 5])))
        if machine.place(1, footprint) is None:
            continue
        size = machine.group_size(footprint)
        for runs in (size, int(rng.integers(1, size + 1))):
            placement = machine.place(runs, footprint)
            held = -(-runs // (placement.devices * placement.width)) * placement.width
            assert placement.devices <= devices
            used = placement.devices * footprint.on_device(held, placement.width)
            assert footprint.data + used <= budget
            tried += 1
    assert tried > 1000


def test_cores_each_take_a_run_and_accelerators_take_many():
    small = memory.Footprint(1, 1, 1)
    assert Machine("cpu", 8, 10**9, 0).place(32, small) == Placement(devices=8, width=1)
    assert Machine("cpu", 8, 10**9, 0).place(3, small) == Placement(devices=3, width=1)
    assert Machine("tpu", 8, 10**9, 0).place(32, small) == Placement(devices=8, width=4)


def toys(machine, seeds, **settings):
    return plan(product(Toy, settings, range(seeds)), machine, stored=[])


def chips(groups):
    return sorted(
        (group.placement.host, chip) for group in groups for chip in group.placement.chips
    )


@pytest.mark.parametrize(("hosts", "each"), [(1, 8), (8, 4), (2, 4)])
def test_eight_shapes_train_at_once_on_chips_of_their_own(hosts, each):
    groups = toys(Machine("tpu", each, 64 * GIB, 0, hosts), 30, size=range(100, 108))
    assert chips(groups) == list(np.ndindex(hosts, each))
    assert {group.rounds for group in groups} == {1}


def test_one_setting_is_divided_between_all_hosts():
    groups = toys(Machine("tpu", 4, 64 * GIB, 0, 3), 100)
    assert [len(group.runs) for group in groups] == [34, 33, 33]
    assert chips(groups) == list(np.ndindex(3, 4))
    assert {group.placement.width for group in groups} == {9}


def test_the_last_unfinished_group_gets_every_chip():
    machine = Machine("gpu", 4, 64 * GIB, 0)
    *_, last = toys(machine, 32, size=range(100, 104))
    assert (last.placement.devices, spread([last], machine)[0].placement.devices) == (1, 4)


def test_runs_are_split_evenly_and_compiled_for_one_width():
    groups = toys(Machine("gpu", 1, 64 * GIB, 0), 1025)
    assert [(len(x.runs), x.placement.width) for x in groups] == [(513, 513), (512, 513)]
    assert [len(x.runs) for x in toys(Machine("cpu", 2, GIB, 0), 33)] == [17, 16]


def test_figure_2_has_two_compilations_and_fills_32_chips():
    settings = {x: y for x, y in OneHot.presets["paper"].items() if x != "seeds"}
    groups = plan(product(OneHot, settings, range(10)), Machine("tpu", 4, 64 * GIB, 0, 8), [])
    assert len({group.compilations[0] for group in groups}) == 2
    assert chips(groups) == list(np.ndindex(8, 4))


@pytest.fixture
def cards(monkeypatch):
    """Makes the machine one with GPUs of so many GiB, of which JAX takes its configured share."""

    def install(count, gib, capability):
        for name in ("XLA_PYTHON_CLIENT_MEM_FRACTION", "XLA_CLIENT_MEM_FRACTION"):
            monkeypatch.delenv(name, raising=False)
        start_jax()
        limit = float(os.environ.get("XLA_PYTHON_CLIENT_MEM_FRACTION", 0.75)) * gib * GIB
        stats = {"bytes_limit": limit, "bytes_in_use": 0}
        card = SimpleNamespace(
            platform="gpu", compute_capability=capability, memory_stats=stats.copy
        )
        monkeypatch.setattr(jax, "local_devices", lambda: [card] * count)
        return Machine.find(0, 0, Hosts())

    return install


@pytest.mark.slow
def test_full_size_fashion_fits_a_t4_and_a_refusal_speaks_of_one_card(cards):
    sweep = product(emjax.Fashion, {}, range(1))
    (group,) = plan(sweep, cards(1, 14.56, "7.5"), [])
    assert group.bytes > 9.4 * GIB
    with pytest.raises(emjax.Error, match=r"about 9.\d GiB .* a device has 6.8 GiB"):
        plan(sweep, cards(8, 8, "8.6"), [])


def test_bfloat16_is_refused_by_name_before_ampere(cards):
    with pytest.raises(emjax.Error, match=r"--precision=bfloat16 needs .* --precision=float32"):
        toys(cards(1, 15, "7.5"), 1, precision=["float32", "bfloat16"])
    assert toys(cards(1, 15, "7.5"), 1)
    for capability in ("8.0", "12.0", "gfx90a"):
        assert toys(cards(1, 15, capability), 1, precision="bfloat16")


def test_every_core_is_used_even_if_jax_has_started_with_one_device(monkeypatch):
    monkeypatch.setattr(jax, "local_devices", lambda first=jax.devices()[:1]: first)  # noqa: B008
    monkeypatch.setattr("emjax.sweep.machine.cpu_cores", lambda: 70)
    assert Machine.find(1, 0, Hosts()).devices == 1
    monkeypatch.setattr("emjax.sweep.machine.has_chosen_cpu_devices", lambda: False)
    assert Machine.find(1, 0, Hosts()).devices == 70


def test_the_peak_counts_what_is_alive_together():
    def chain(x):
        return jnp.sin(jnp.cos(jnp.exp(x))).sum()

    cost = memory.Cost.of(jax.make_jaxpr(chain)(jnp.zeros(1000)).jaxpr)
    assert cost == (2 * 4000, 3 * 4000 + 4)


@pytest.mark.slow
def test_the_estimate_is_near_what_the_compiler_allocates():
    point = OneHot(**TINY, batch_size=4096)
    learner, data = built(point)
    (phase,) = Compilation(assemble(point)).functions
    compiled = jax.jit(learner.step).lower(jax.random.key(0), phase.shape.learner, data).compile()
    allocated = compiled.memory_analysis().temp_size_in_bytes
    assert 0.8 * allocated < phase.footprint.working < 4 * allocated
