"""The options of a sweep that are no part of an experiment: which seeds to run, and how."""

import re
from dataclasses import dataclass

from emjax.support.errors import Error
from emjax.support.settings import Settings, choice, setting

_LEAST_GB = 1e-6


@dataclass(frozen=True, kw_only=True)
class _Runs(Settings, section="The sweep"):
    """Which runs there are, and where they go."""

    seeds: int = setting(
        10,
        "How many runs each setting gets, each from its own seed. You may raise it later.",
        least=1,
    )
    first_seed: int = setting(0, "The first seed. The others count up from it.")
    cases: str = setting(
        "",
        "A list of settings that is not a product, as in 'values=4 width=16; values=8 width=32'. "
        "Each case takes the other flags for what it leaves out.",
    )
    workdir: str = setting(
        "",
        "Where results go: a folder, or gs://BUCKET/PATH. By default, a folder in runs/ named "
        "after the settings.",
    )
    restart: bool = setting(
        False,
        "Train afresh, even if the work directory has a sweep. That one moves into its earlier/, "
        "and nothing is deleted.",
    )
    dry_run: bool = setting(False, "List the runs, estimate their memory and time, and stop.")


@dataclass(frozen=True, kw_only=True)
class _Recording(Settings, section="What is recorded"):
    """What is kept while they train."""

    tensorboard: bool = setting(
        False, "Write the curves for TensorBoard too, in the work directory."
    )
    keep_every: int = setting(
        0,
        "Keep the agents every so many steps of play, for emjax.load and --init_from. With 0, they "
        "are kept only at the end of each generation.",
    )
    measure_every: int = setting(
        0,
        "Put the measures of the language, such as TopSim, into the curves every so many steps of "
        "play, and at the end. With 0, only the results have them.",
    )
    checkpoint_every: int = setting(
        2500,
        "Steps between checkpoints. If you give neither this nor --checkpoint_seconds, a "
        "checkpoint is skipped when the last is more recent than that flag's default.",
        least=1,
    )
    checkpoint_seconds: float = setting(
        30.0,
        "Seconds between checkpoints, however many steps those hold. If you give "
        "--checkpoint_every too, both apply.",
    )


@dataclass(frozen=True, kw_only=True)
class _Hardware(Settings, section="Devices and hosts"):
    """Where they train."""

    memory_gb: float = setting(
        0.0,
        "How many GiB of memory the runs may use, in each process. 0 means most of what is free.",
    )
    vectorize: int = setting(
        0,
        "How many runs a device trains at once, under one vmap. 0 means one on each core of a "
        "CPU, and as many as fit on a GPU or TPU.",
    )
    cluster: str = choice(
        "none slurm tpu",
        "Share the sweep between the tasks that SLURM's srun starts, or between the hosts of a "
        "TPU slice.",
    )
    coordinator: str = setting(
        "",
        "Share the sweep between processes that you start yourself. This is the HOST:PORT of "
        "process 0.",
    )
    processes: int = setting(1, "How many processes share the sweep, with --coordinator.", least=1)
    process_index: int = setting(
        0,
        "This process's number among those that share the sweep with --coordinator, counted from "
        "0.",
    )


@dataclass(frozen=True, kw_only=True)
class Options(_Hardware, _Recording, _Runs):
    """All the options of a sweep."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if 0 < self.memory_gb < _LEAST_GB:
            raise Error(
                f"--memory_gb={self.memory_gb} is too small for any run: the least is {_LEAST_GB}. "
                "0 means most of what is free."
            )
        if not self.coordinator:
            if (self.processes, self.process_index) != (1, 0):
                raise Error("--processes and --process_index need --coordinator=HOST:PORT.")
        elif self.cluster != "none":
            raise Error(f"--cluster={self.cluster} finds its own coordinator: drop --coordinator.")
        elif not (found := re.fullmatch(r".+:(\d+)", self.coordinator)) or int(found[1]) > 65535:
            raise Error(f"--coordinator={self.coordinator} is not HOST:PORT.")
        elif self.processes == 1:
            raise Error("--coordinator needs --processes, of at least 2.")
        elif self.process_index >= self.processes:
            raise Error(
                f"--process_index={self.process_index} must be below --processes={self.processes}."
            )
