import jax
import jax.numpy as jnp
import numpy as np
import pytest
from emjax.sweep.placement import Machine, Placement

from emjax import OneHot
from emjax.sweep import memory
from emjax.sweep.compilation import Compilation
from tests.support import TINY, built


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


def test_waves_cover_the_devices_and_join_without_their_padding():
    placement, runs = Placement(devices=2, width=2), {"x": np.arange(5)}
    waves = [placement.wave({"x": part}) for part in np.split(runs["x"], [4])]
    assert [len(wave["x"].devices()) for wave in waves] == [2, 2]
    np.testing.assert_array_equal(placement.join(waves, [4, 1])["x"], runs["x"])


def test_the_peak_counts_what_is_alive_together():
    def chain(x):
        return jnp.sin(jnp.cos(jnp.exp(x))).sum()

    peak, _ = memory.trace(chain, jnp.zeros(1000))
    assert peak == 2 * 4000


def test_the_estimate_is_near_what_the_compiler_allocates():
    point = OneHot(**TINY, batch_size=4096)
    learner, data = built(point)
    (phase,) = Compilation(point).functions
    compiled = jax.jit(learner.step).lower(jax.random.key(0), phase.shape.learner, data).compile()
    allocated = compiled.memory_analysis().temp_size_in_bytes
    assert 0.8 * allocated < phase.footprint.working < 4 * allocated
