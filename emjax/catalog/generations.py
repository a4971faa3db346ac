"""What makes any game iterated learning (Perkins, 2021): a chain of students, and its control."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from emjax.catalog.training import Training, plays
from emjax.errors import Error
from emjax.settings import choice, setting

if TYPE_CHECKING:
    from emjax.learners.imitation import Imitation
    from emjax.learners.protocol import Phase, State

STEPS_TAKEN = ("speaker_steps", "listener_steps", "end_to_end_steps")

_LESSONS = {"applies": lambda s: s.imitates, "needs": "--method=ilm and several --generations"}
_THRESHOLDS = _LESSONS | {"applies": lambda s: s.imitates and s.plays, "most": 1}


@dataclass(frozen=True, kw_only=True)
class Generations(Training):
    """Plain training is a chain of one generation."""

    steps: int = setting(
        15_000,
        "The most end-to-end steps in a generation. May be raised while there is only one.",
        least=1,
        sweepable=False,
        raisable=True,
        applies=plays,
    )
    generations: int = setting(
        1, "Generations. May be raised later.", least=1, most=10_000, sweepable=False, raisable=True
    )
    method: str = choice(
        "ilm equal_steps",
        "equal_steps is a control: one agent with the whole chain's end-to-end steps.",
        applies=lambda s: s.generations > 1,
        needs="several --generations",
    )
    lesson_fraction: float = setting(
        0.4,
        "The share of the training meanings that a teacher names for its student.",
        least=1e-6,
        most=1,
        **_LESSONS,
    )
    duplicates: str = choice(
        "keep remove", "Whether a lesson may give two meanings one message.", **_LESSONS
    )
    supervised_steps: int = setting(
        2000, "The most steps in which each network imitates.", least=1, **_LESSONS
    )
    supervised_threshold: float = setting(
        0.0, "A batch accuracy that ends imitation early. 0 means none.", **_THRESHOLDS
    )
    threshold: float = setting(
        0.0, "A batch accuracy that ends end-to-end training early. 0 means none.", **_THRESHOLDS
    )
    teaching_steps: int = setting(
        0,
        "Steps in which a fresh listener then learns the final language, to measure its ease of "
        "teaching. May be raised later, on a finished sweep too.",
        sweepable=False,
        raisable=True,
        applies=plays,
    )

    @property
    def imitates(self) -> bool:
        return self.generations > 1 and self.method == "ilm"

    def check(self) -> None:
        super().check()
        if self._populous and self.generations > 1 and self.method == "ilm":
            raise Error(
                f"--speakers={self.speakers} and --listeners={self.listeners} need "
                "--generations=1: a chain of iterated learning has one teacher."
            )

    def imitation(self) -> Imitation:
        from emjax.learners.imitation import Imitation

        return Imitation(
            **self._of_any_learner(self.supervised_threshold),
            role="speaker",
            lesson_fraction=self.lesson_fraction,
            remove_duplicates=self.duplicates == "remove",
        )

    def phases(self) -> list[Phase]:
        from emjax.learners import iterated

        play = self.learner(self.threshold), self.steps
        if self.method == "equal_steps":
            phases = iterated.equal_steps(*play, self.generations)
        else:
            lessons = self.imitation(), self.supervised_steps
            phases = iterated.iterated(*lessons, *play, self.generations)
        if self.teaching_steps:
            phases.append(iterated.teaching(self.imitation(), self.teaching_steps, phases[-1]))
        return phases

    def agents(self, state: State, speaker: int, listener: int) -> Any:
        for name, index, size in (
            ("speaker", speaker, self.speakers),
            ("listener", listener, self.listeners),
        ):
            if index not in range(size):
                raise Error(f"{name}={index!r} must be from 0 to {size - 1}.")
        state = getattr(state, "finished", state)  # from before any teaching
        return self._agents(self.learner().member(state, speaker, listener).params)

    def _agents(self, params: Any) -> Any:
        raise NotImplementedError
