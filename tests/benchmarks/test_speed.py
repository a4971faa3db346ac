import json
import subprocess
import sys

import pytest

import emjax

pytestmark = pytest.mark.oracle


def test_the_benchmark_times_both_sides_and_whole_sweeps():
    from benchmarks.speed import _as_text

    flags = "--workloads=ilm_rl,sweeps --seeds=1,4 --vectorize=2 --turns=1 --seconds=0.1 --json"
    command = [sys.executable, "-m", "benchmarks.speed", *flags.split(), "--sweep_steps=20"]
    found = json.loads(subprocess.check_output(command))
    assert [(row["runs"], row["vectorize"]) for row in found["steps"]] == [(1, 1), (4, 2)]
    for row in found["steps"]:
        assert row["ratio"] == pytest.approx(row["emjax"] / row["pytorch"])
    assert len(found["sweeps"]) == 7
    assert "| ilm_rl " in _as_text(found)


def test_the_flops_of_a_step_are_near_those_of_its_largest_products():
    from benchmarks.floor import flops_of_a_step

    # The speaker's encoder: forwards, for its gradient, and in the moving average.
    encoder = 3 * 2 * 480 * 49 * 768 * 256
    assert encoder < flops_of_a_step(emjax.Fashion()) < 1.6 * encoder


@pytest.mark.parametrize("arch", ["lstm", "transformer"])
def test_the_vmapped_rival_learns_in_every_run(arch):
    import torch

    from benchmarks.torch_best import Runs, traceable

    torch.manual_seed(0)
    learning = {"learning_rate": 5e-3, "baseline": "batch_mean", "entropy_weight": 0.02}
    point = emjax.OneHot(arch=arch, values=4, candidates=4, width=16, **learning)
    runs = Runs(point, 2, compiled=False)
    rounds = runs.objects[torch.rand(500, 12).topk(4).indices]

    def listener_loss(run):
        weights = {name: x[run] for name, x in runs.weights.items()}
        return torch.func.functional_call(traceable(point), weights, (rounds[:, 0], rounds))[1]

    assert min(listener_loss(0), listener_loss(1)) > 1.3  # chance is log 4
    for _ in range(300):
        runs.step()
    assert max(listener_loss(0), listener_loss(1)) < 1.1
