"""What the engine asks of an experiment, and the options of a sweep that are not part of one."""

from __future__ import annotations

import re
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

from emjax.errors import Error
from emjax.settings import Settings, choice, setting

if TYPE_CHECKING:
    from emjax.learners.protocol import Data, Language, Phase, State
    from emjax.readers.objects import Legend


@dataclass(frozen=True, kw_only=True)
class Experiment(Settings):
    """One point of a grid: everything that defines a run but its seed.

    Subclasses import JAX inside their methods, so that `--help` and refusals are immediate.
    """

    name: ClassVar[str]  # by default the class's, in lower case
    known: ClassVar[dict[str, type[Experiment]]] = {}  # by name, to open work directories with
    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = {}
    results: ClassVar[tuple[str, ...]]  # the columns of results.csv after seed and status
    headline: ClassVar[Mapping[str, str]]  # the summary's result columns, with their titles
    extras: ClassVar[Mapping[str, str]] = {}  # those that it shows if any run has them
    held_out: ClassVar[str]  # the column of accuracy on what was not trained on
    select_by: ClassVar[str | None] = None  # the column by which the paper picks its top 10

    eval_every: int = setting(
        250, "Steps between the points of a learning curve.", least=1, sweepable=False
    )
    precision: str = choice(
        "float32 bfloat16",
        "What matrix products round their inputs to. Weights and sums stay float32. bfloat16 is "
        "for accelerators.",
    )

    def __init_subclass__(cls) -> None:
        named, ours = "name" in vars(cls), cls.__module__.startswith("emjax.")
        if ours and not named:  # a base class
            return
        cls.name = cls.name if named else cls.__name__.lower()
        taken = Experiment.known.get(cls.name, cls).__module__.startswith("emjax.") and not ours
        if taken or not re.fullmatch(r"[\w-]+", cls.name):
            raise Error(f"{cls.__name__} needs a `name` of its own, of letters, digits, _ and -.")
        Experiment.known[cls.name] = cls

    def phases(self) -> list[Phase]:
        raise NotImplementedError

    def data(self) -> Data:
        """The arrays that runs share. Settings that are floats may not change them."""
        raise NotImplementedError

    def shapes_of_data(self) -> Data:
        """Arrays or shapes like those of `data`, for planning. Override it if `data` is costly."""
        return self.data()

    def data_key(self) -> Hashable:
        """Points with equal keys have the same data, which is then loaded once."""
        return self

    @classmethod
    def complete(cls, given: dict[str, Any]) -> dict[str, Any]:
        """The settings that a user gave, with any that follow from their files."""
        return given

    @classmethod
    def check_data(cls, points: Sequence[Any]) -> None:
        """Raises `Error` if files that `points` need are missing."""

    def attachments(self) -> dict[str, Any]:
        """For each setting that stands for a user's file, the content to keep, as JSON."""
        return {}

    @classmethod
    def reattach(cls, name: str, content: Any) -> Any:
        """The value of the setting `name`, back from its attachment."""
        raise NotImplementedError

    def finish(self, language: Language) -> Language:
        """A run's language and trials, as they are to be measured and stored."""
        return language

    def legend(self) -> Legend:
        """The names of the attributes and values in a meaning."""
        raise NotImplementedError

    def measure(self, language: Language) -> dict[str, float]:
        """The result columns that come from a run's final language."""
        raise NotImplementedError

    def agents(self, state: State, speaker: int, listener: int) -> Any:
        """What `emjax.load` returns for a run's state."""
        raise NotImplementedError


@dataclass(frozen=True, kw_only=True)
class Options(Settings):
    """Which seeds to run, and how."""

    seeds: int = setting(10, "Runs for each setting. May be raised later.", least=1)
    first_seed: int = setting(0, "The first seed; the others count up from it.")
    workdir: str = setting(
        "",
        "Where results go: a folder, or gs://BUCKET/PATH. By default, a folder in runs/ named "
        "after the settings.",
    )
    checkpoint_every: int = setting(2500, "Steps between checkpoints.", least=1)
    memory_gb: float = setting(
        0.0, "GiB that the runs may use, in each process. 0 means most of what is free."
    )
    vectorize: int = setting(
        0, "Runs that a device trains at once. 0 means 1 on a CPU, and what fits elsewhere."
    )
    dry_run: bool = setting(False, "List the runs, estimate their memory and time, and stop.")
    cluster: str = choice(
        "none slurm tpu", "Share the sweep with the other tasks of srun, or hosts of a TPU slice."
    )
    coordinator: str = setting("", "Elsewhere, share it through this HOST:PORT of process 0.")
    processes: int = setting(1, "With --coordinator, how many processes there are.", least=1)
    process_index: int = setting(0, "With --coordinator, which this one is, from 0.")

    def check(self) -> None:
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
