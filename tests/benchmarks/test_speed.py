import json
import subprocess
import sys

import jax
import pytest

import emjax

pytestmark = pytest.mark.benchmarks


def test_the_benchmark_times_both_sides_and_whole_sweeps(unoptimised):
    from benchmarks.speed import _as_text

    flags = "--workloads=ilm_rl,sweeps --seeds=1,4 --vectorize=2 --turns=1 --seconds=0.1 --json"
    command = [sys.executable, "-m", "benchmarks.speed", *flags.split(), "--sweep_steps=20"]
    found = json.loads(subprocess.check_output(command))
    assert [(row["runs"], row["vectorize"]) for row in found["steps"]] == [(1, 1), (4, 2)]
    for row in found["steps"]:
        assert row["ratio"] == pytest.approx(row["emjax"] / row["pytorch"])
    assert len(found["sweeps"]) == 7
    assert "| ilm_rl " in _as_text(found)


def test_the_table_of_features_has_each_way_of_calling(unoptimised):
    flags = "--features=iterated,listener_lessons,calls --sizes=small --turns=1 --seconds=0.05"
    printed = subprocess.check_output([sys.executable, "-m", "benchmarks.features", *flags.split()])
    rows = [
        [x.strip() for x in line.split("|")[1:-1]] for line in printed.decode().splitlines()[2:]
    ]
    assert [row[1] for row in rows if row[2].endswith("PyTorch")] == [
        *("a step in a sweep", "a step under your jit"),
        *("the command", "train", "run"),
    ]
    assert sum(row[2].endswith("the floor") for row in rows) == 1 + 3 + 3


def test_every_feature_has_settings_that_its_command_takes(tmp_path):
    from benchmarks.features import FEATURES, point_of
    from emjax.authoring.assembly import assemble

    for name, feature in FEATURES.items():
        for size in ("small", "large"):
            learner = assemble(point_of(feature, size, tmp_path)).phases[feature.phase].learner
            assert getattr(learner, "role", "") == name.removesuffix("_lessons") * bool(
                feature.phase
            )


def test_the_flops_of_a_step_are_near_those_of_its_largest_products():
    from benchmarks.floor import flops_of

    # The speaker's encoder: forwards, for its gradient, and in the moving average.
    encoder = 3 * 2 * 480 * 49 * 768 * 256
    assert encoder < flops_of(emjax.Fashion()) < 1.6 * encoder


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


def test_the_ratios_of_starts_compare_the_right_commands(monkeypatch):
    from benchmarks import starts

    def start(checkout, *flags, cache=None):
        usual = (1 if checkout == starts._ROOT else 4) if cache is None else 0.5
        return usual * (3 if "--message_length=30" in flags else 1)

    monkeypatch.setattr(starts, "_start", start)
    monkeypatch.setattr(starts, "_extract", lambda *_: True)
    monkeypatch.setattr(starts.whole, "observed", lambda _, seeds, **x: {"seconds": 1 / seeds})
    assert list(starts.measure("old", 10, 1).values()) == [1, 0.25, 0.5, 1, 3, 3, 2]


def test_the_accelerators_benchmark_runs_on_a_cpu_without_tfds(tmp_path, unoptimised):
    hidden = "import runpy, sys; sys.modules['tensorflow_datasets'] = None"
    code = f"{hidden}; runpy.run_module('benchmarks.accelerator', run_name='__main__')"
    output = tmp_path / "results.jsonl"
    flags = ["--workloads=onehot_lstm", f"--output={output}"]
    subprocess.run([sys.executable, "-c", code, *flags], check=True)
    machine, agreement, figure, *steps = map(json.loads, output.read_text().splitlines())
    assert (machine["kind"], machine["size"]) == ("cpu", "small")
    assert agreement["gradient_error"] < 1e-4
    assert (figure["runs"], figure["diverged"]) == (8, 0)
    assert [(row["runs"], row["rival"]) for row in steps] == [(1, "eager"), (2, "eager")]


def test_a_device_with_wrong_gradients_fails_the_check(monkeypatch, unoptimised):
    from benchmarks import accelerator

    compiled = accelerator.compiled

    def faulty(functions, name, width, device):
        def with_other_weights(context, run, *shared):
            params = jax.tree.map(lambda x: 1.01 * x, run.learner.params)
            return function(
                context, run._replace(learner=run.learner._replace(params=params)), *shared
            )

        function = compiled(functions, name, width, device)
        return with_other_weights if width > 1 else function

    monkeypatch.setattr(accelerator, "compiled", faulty)
    point = emjax.ILMSymbolic(width=8, message_length=1, generations=1)
    assert accelerator.agreement("symbolic", point)["ok"] is False


MODULE = """
%inner (x: f32[8]) -> f32[8] {
  %x = f32[8]{0} parameter(0)
  ROOT %y = f32[8]{0} fusion(%x), kind=kLoop, calls=%fused
}

%step (state: (f32[8], pred[2])) -> (f32[8], pred[2]) {
  %state = (f32[8]{0}, pred[2]{0}) parameter(0)
  %a = f32[8]{0} get-tuple-element(%state), index=0
  %b = (bf16[8,2]{1,0}, pred[2]{0}) fusion(%a, %a), kind=kLoop, calls=%fused
  %c = f32[8]{0} while(%a), body=%inner, backend_config={"known_trip_count":{"n":"5"}}
}

ENTRY %main (p: f32[8]) -> f32[8] {
  %p = f32[8]{0} parameter(0)
  %once = f32[8]{0} copy(%p)
  ROOT %loop = f32[8]{0} while(%once), condition=%going, body=%step
}
"""


def test_an_inner_loops_kernels_count_once_for_each_trip():
    from benchmarks.gpu_cost import count_step

    assert count_step(MODULE) == (1 + 5, (32 + 2 + 2 * 32) + 5 * (32 + 32))
    with pytest.raises(emjax.Error, match="exactly one loop"):
        count_step(MODULE.replace("known_trip_count", "unknown"))


@pytest.mark.parametrize(
    ("name", "most_kernels"), [("onehot_lstm", 230), ("onehot_transformer", 283)]
)
def test_a_one_hot_step_on_an_h100_moves_little_memory_in_few_kernels(name, most_kernels):
    flags = [f"--workloads={name}", "--json"]
    printed = subprocess.check_output([sys.executable, "-m", "benchmarks.gpu_cost", *flags])
    found = json.loads(printed)[name]
    assert 100 < found["kernels"] <= most_kernels
    assert 2.4 < found["mib_per_run"] < 10  # Reading and writing a run's state takes 2.4 MiB.
