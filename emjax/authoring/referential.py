"""The base of the referential experiments, with the agents and settings of Ri et al. (2023)."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from emjax import games
from emjax.analysis import dictionary_arrays
from emjax.authoring import groups, measures, parts, splitting
from emjax.authoring.groups.agents import routes
from emjax.authoring.limits import MOST_ROUNDS
from emjax.authoring.one_round import EXTRAS, STEPS_TAKEN, OneRound, check_concatenation
from emjax.games.evaluation.surveys import LOSS_PARTS
from emjax.job import ResultColumns
from emjax.support.errors import Error
from emjax.support.settings import Settings, choice, setting, specs_of

FIGURE_2 = {
    "arch": ["lstm", "transformer"],
    "attention": ["none", "speaker", "listener", "both"],
    "entropy_weight": [0.1, 0.01, 0.001],
    "seeds": 10,
}

"""The grid of the paper's main figure, as a preset."""


def _attends(s: Any, role: str) -> bool:
    return s.attention in (role, "both") and not routes(s, role)


def _pools(s: Any, role: str) -> bool:
    return not (_attends(s, role) or routes(s, role))


def _pooling(s: Any, role: str) -> str:
    return "none" if _attends(s, role) else s.encoder


@dataclass(frozen=True, kw_only=True)
class _Attention(Settings, section="The agents"):
    """Who attends, and the details of the paper's agents."""

    attention: str = choice(
        "none speaker listener both",
        "Which agents attend over the parts of an object, such as its attributes or the patches "
        "of its image.",
        default="both",
        applies=lambda s: not (routes(s, "speaker") and routes(s, "listener")),
    )
    encoder: str = choice(
        "average concat",
        "How an agent without attention makes one vector of an object's parts: by their average, "
        "or by joining them.",
        applies=lambda s: _pools(s, "speaker") or _pools(s, "listener"),
    )
    heads: int = setting(
        1,
        "Heads in an attending Transformer speaker's attention over the object.",
        least=1,
        applies=lambda s: s.arch == "transformer" and _attends(s, "speaker"),
    )
    listener_attention: str = choice(
        "scaled unscaled",
        "Whether an attending listener divides its attention scores by the root of the width.",
        applies=lambda s: _attends(s, "listener"),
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
        "linear tanh zero",
        "How an LSTM speaker makes its first cell state from the object: by a linear layer, or by "
        "one that is followed by tanh. With zero, the object reaches it only through attention.",
        applies=lambda s: s.arch == "lstm",
    )
    lstm_input: str = choice(
        "symbol fed",
        "What an LSTM speaker reads at each step. symbol is its last symbol. fed adds the output "
        "of its last attention, which is known as input feeding.",
        applies=lambda s: s.arch == "lstm",
    )


@dataclass(frozen=True, kw_only=True)
class _Candidates(Settings, section="The game"):
    """What the listener chooses from."""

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


@dataclass(frozen=True, kw_only=True)
class Referential(_Candidates, groups.HeldOutShare, _Attention, OneRound):
    """The listener picks the speaker's object from among candidates.

    A subclass gives its `meanings`, and its `game` unless the agents see them one-hot.
    """

    columns = ResultColumns(
        results=(
            *("generation", "train_acc", "gen_acc", *measures.OF_ALL_MEANINGS),
            *(*EXTRAS, *STEPS_TAKEN, *LOSS_PARTS),
        ),
        headline={"train_acc": "TrainAcc", "gen_acc": "GenAcc", "topsim": "TopSim"},
        extras=EXTRAS,
        held_out="gen_acc",
        select_by="gen_acc",
        metrics=measures.OF_ALL_MEANINGS,
    ).adding(**dictionary_arrays.RESULTS)

    def speaker(self) -> Any:
        return parts.speaker(
            self,
            _pooling(self, "speaker"),
            learned_start=self.start_symbol == "learned",
            input_feeding=self.lstm_input == "fed",
            bounded_start=self.first_cell == "tanh",
            empty_start=self.first_cell == "zero",
            heads=self.heads,
            positions=self.positions != "none",
        )

    def listener(self) -> Any:
        scaled = self.listener_attention == "scaled"
        return parts.listener(self, _pooling(self, "listener"), scaled, self.positions != "none")

    def rules(self) -> games.Rules:
        source = self.object_source()
        return games.Discrimination(
            self.game(),
            holdout=splitting.holdout_of(self, source),
            scaled=tuple(source.features()),
            candidates=self.candidates,
            eval_rounds=self.eval_rounds,
        )

    def check(self) -> None:
        super().check()
        source, fewest = self.object_source(), self.rules().fewest
        objects, kind = source.count, source.sampling.kind
        holds_out = kind != "none" and self.holdout_fraction > 0
        held = round(self.holdout_fraction * objects) if holds_out else 0
        # Whole classes may be more than the share, and a column has nothing to do with it.
        is_known = kind in ("random", "combinations", "none") or (
            kind == "classes" and held % objects == 0
        )
        sides = ({"held-out": held} if holds_out else {}) | {"training": objects - held}
        flag = (
            f"--holdout_fraction={self.holdout_fraction:g}" if kind != "none" else "--holdout=none"
        )
        for side, size in sides.items():
            if fewest > size and is_known and not source.has_own_split:
                raise Error(
                    f"--candidates={fewest} is more than the {size} {side} objects that {flag} "
                    f"gives of the {objects} from {source.origin}."
                )
        if self.width % self.heads:
            raise Error(f"--heads={self.heads} does not divide --width={self.width}.")
        check_concatenation(self, "--encoder=concat")


def candidates_for(kind: type[Referential], count: int, given: Mapping[str, Any]) -> dict[str, Any]:
    """Holds out at least two of `count` objects, and has candidates that each side can fill."""
    specs = specs_of(kind)
    share = given.get("holdout_fraction", max(specs["holdout_fraction"].default, 2 / count))
    holdout, held = given.get("holdout", getattr(kind, "holdout", "")), round(share * count)
    fewest = min(held, count - held) if share and holdout != "none" else count
    candidates = max(2, min(specs["candidates"].default, fewest))
    return {"holdout_fraction": share, "candidates": candidates}
