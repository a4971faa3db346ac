"""The base of the referential experiments, with the agents and settings of Ri et al. (2023)."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import jax.numpy as jnp

from emjax.analysis import dictionary_arrays
from emjax.catalog import parts
from emjax.catalog.limits import MOST_ROUNDS
from emjax.catalog.signalling import STEPS_TAKEN, Signalling
from emjax.errors import Error
from emjax.games.discrimination import Discrimination
from emjax.games.rules import Rules
from emjax.games.surveys import LOSS_PARTS
from emjax.settings import Spec, choice, setting

FIGURE_2 = {
    "arch": ["lstm", "transformer"],
    "attention": ["none", "speaker", "listener", "both"],
    "entropy_weight": [0.1, 0.01, 0.001],
    "seeds": 10,
}


@dataclass(frozen=True, kw_only=True)
class Referential(Signalling):
    """The listener picks the speaker's object from among candidates.

    A subclass gives its `meanings`, and its `game` unless the agents see them one-hot.
    """

    results = (
        *("generation", "train_acc", "gen_acc", "topsim", "posdis", "bosdis"),
        *Signalling.extras,
        *STEPS_TAKEN,
        *LOSS_PARTS,
        *dictionary_arrays.RESULTS,
    )
    headline: ClassVar = {"train_acc": "TrainAcc", "gen_acc": "GenAcc", "topsim": "TopSim"}
    extras: ClassVar = Signalling.extras | dictionary_arrays.RESULTS
    held_out = "gen_acc"
    select_by: ClassVar[str | None] = "gen_acc"

    attention: str = choice(
        "none speaker listener both",
        "Which agents attend over the parts of an object, such as its attributes or the patches "
        "of its image.",
        default="both",
    )
    encoder: str = choice(
        "average concat",
        "How an agent without attention makes one vector of an object's parts: by their average, "
        "or by joining them.",
        applies=lambda s: s.attention != "both",
    )
    heads: int = setting(
        1,
        "Heads in an attending Transformer speaker's attention over the object.",
        least=1,
        applies=lambda s: s.arch == "transformer" and s._attends("speaker"),
    )
    listener_attention: str = choice(
        "scaled unscaled",
        "Whether an attending listener divides its attention scores by the root of the width.",
        applies=lambda s: s._attends("listener"),
    )
    positions: str = choice(
        "sinusoidal none",
        "The positional encodings that Transformer agents add to a message's symbols.",
        applies=lambda s: "transformer" in (s.arch, s.listener_arch),
    )
    start_symbol: str = choice(
        "learned zero",
        "The input from which an LSTM or Transformer speaker makes its first symbol: a learned "
        "embedding, or zero.",
        applies=lambda s: s.arch in ("lstm", "transformer"),
    )
    first_cell: str = choice(
        "linear tanh",
        "How an LSTM speaker makes its first cell state from the object: by a linear layer, or by "
        "one that is followed by tanh.",
        applies=lambda s: s.arch == "lstm",
    )
    lstm_input: str = choice(
        "symbol fed",
        "What an LSTM speaker reads at each step. symbol is its last symbol. fed adds the output "
        "of its last attention, which is known as input feeding.",
        applies=lambda s: s.arch == "lstm",
    )

    holdout_fraction: float = setting(
        0.25,
        "The share of the objects that are held out from training, to test generalisation.",
        most=1,
        static=True,
    )
    candidates: int = setting(
        16,
        "The number of objects that the listener chooses from, the target included.",
        least=2,
        most=4096,
    )
    eval_rounds: int = setting(
        1500,
        "The fewest rounds that an evaluation plays on the training objects, and again on the "
        "held-out ones, unless its accuracy has a closed form.",
        least=1,
        most=MOST_ROUNDS,
    )

    def speaker(self) -> Any:
        return parts.speaker(
            self,
            self._pooling("speaker"),
            learned_start=self.start_symbol == "learned",
            input_feeding=self.lstm_input == "fed",
            bounded_start=self.first_cell == "tanh",
            heads=self.heads,
            positions=self.positions != "none",
            attention_gate=self._gate("speaker"),
        )

    def listener(self) -> Any:
        scaled = self.listener_attention == "scaled"
        listener = parts.listener(self, self._pooling("listener"), scaled, self.positions != "none")
        return listener.clone(attention_gate=self._gate("listener"))

    def rules(self) -> Rules:
        source = self._source
        return Discrimination(
            self._part("game"),
            holdout=source.sampling.of_size(self._held_out_count()),
            scaled=tuple(source.features()),
            candidates=self.candidates,
            eval_rounds=self.eval_rounds,
        )

    def _attends(self, agent: str) -> bool:
        return self.attention in (agent, "both")

    def _pooling(self, agent: str) -> str:
        if not isinstance(self.attention, str):
            return "none"
        return "none" if self._attends(agent) else self.encoder

    def _gate(self, agent: str) -> Any:
        """Where --attention is traced, as its place among the choices: whether `agent` attends."""
        if isinstance(self.attention, str):
            return None
        choices = self.specs()["attention"].choices
        return sum(jnp.float32(self.attention == choices.index(x)) for x in (agent, "both"))

    def check(self) -> None:
        super().check()
        source, fewest = self._source, self._part("rules").fewest
        objects, kind = source.count, source.sampling.kind
        held = round(self.holdout_fraction * objects)
        if kind == "none":
            raise Error(
                "--holdout=none is for experiments.reconstruction. This game needs both sides."
            )
        # Whole classes may be more than the share, and a column has nothing to do with it.
        is_known = kind in ("random", "combinations") or (kind == "classes" and held % objects == 0)
        for side, size in {"held-out": held, "training": objects - held}.items():
            if fewest > size and is_known and not self._overrides("split"):
                raise Error(
                    f"--candidates={fewest} is more than the {size} {side} objects that "
                    f"--holdout_fraction={self.holdout_fraction:g} gives of the {objects} from "
                    f"{source.origin}."
                )
        if self.width % self.heads:
            raise Error(f"--heads={self.heads} does not divide --width={self.width}.")
        if self.encoder == "concat":
            for agent, (count, _) in self._view_shapes().items():
                flag, width = self._widths[agent]
                if width < count and not self._attends(agent):
                    raise Error(f"--encoder=concat needs a {flag} of at least {count}, one a part.")


def fitted_to(specs: Mapping[str, Spec], count: int, given: Mapping[str, Any]) -> dict[str, Any]:
    """Holds out at least two of `count` objects, and has candidates that both sides can fill."""
    share = given.get("holdout_fraction", max(specs["holdout_fraction"].default, 2 / count))
    held = round(share * count)
    candidates = max(2, min(specs["candidates"].default, held, count - held))
    return {"holdout_fraction": share, "candidates": candidates}
