"""The base of the experiments in which a speaker tells a listener about an object."""

from dataclasses import dataclass
from typing import Any

import jax
import optax

from emjax.authoring import expectations, generations, graphs, groups, measures, parts
from emjax.authoring.groups.agents import check_architecture, widths
from emjax.authoring.groups.messages import check_lengths
from emjax.authoring.groups.training import check_listener_rate
from emjax.authoring.optimizers import in_lessons
from emjax.authoring.with_meanings import WithMeanings
from emjax.channels import Channel
from emjax.games.data import Data
from emjax.games.features import scalings_of
from emjax.games.rules import PERCEPTION, ROLES
from emjax.games.splits import Pool, Split
from emjax.games.views import Game, view
from emjax.job import Metric
from emjax.learners import chains
from emjax.learners.cast import Cast
from emjax.learners.learner import Learner
from emjax.learners.population import Population
from emjax.learners.protocol import Phase
from emjax.support.errors import Error
from emjax.support.shapes import parts_and_features
from emjax.terms import standard

EXTRAS = {
    "val_acc": "validation",
    "mean_length": "length",
    "cross_play": "cross-play",
    "agreement": "agreement",
    "ease_of_teaching": "ease of teaching",
    "reached": "reached",
    "steps_to_reach": "steps to reach",
}
"""The results that the flags of any game of one round may add, with their titles."""

STEPS_TAKEN = ("speaker_steps", "listener_steps", "end_to_end_steps")


@dataclass(frozen=True, kw_only=True)
class OneRound(
    groups.Probabilities,
    groups.StartingPoint,
    groups.Generations,
    groups.Estimator,
    groups.ListenerRate,
    groups.Populations,
    groups.Lengths,
    groups.Architecture,
    WithMeanings,
):
    """A game of one round, on objects. A subclass gives its `rules`, `speaker` and `listener`."""

    @expectations.ARRAYS
    def arrays(self) -> Any:
        """A dict of arrays that the game's views can read. All runs share one copy of them."""
        return {}

    @expectations.GAME
    def game(self) -> Game:
        """How the agents see the meanings."""
        return self.object_source().views()

    @expectations.SPEAKER
    def speaker(self) -> Any:
        """The speaker: an `extend.Speaker`, or an NNX module with the same methods."""
        raise Error(f"{type(self).__name__} needs speaker().")

    @expectations.LISTENER
    def listener(self) -> Any:
        """The listener, a Flax module."""
        raise Error(f"{type(self).__name__} needs listener().")

    def agents(self) -> dict[str, Any]:
        return {"speaker": self.speaker(), "listener": self.listener()}

    def channel(self) -> Channel:
        return parts.channel(self)

    def terms(self) -> dict[str, Any]:
        return standard(
            parts.with_flags(self.channel(), self, f"{type(self).__name__}.channel()"),
            entropy_weight=self.entropy_weight,
            baseline=self.baseline,
            baseline_decay=self.baseline_decay,
            kl_weight=self.kl_weight,
            ema_decay=self.ema_decay,
            length_cost=self.length_cost,
            entropy_cooling_steps=self.entropy_cooling_steps,
            speaker_reward=self.speaker_reward,
        )

    def transformation(self, agent: str) -> optax.GradientTransformation:
        agents, roles = self.agents(), self.roles()
        speaker = Cast.roles_of(agents, roles)["speaker"]
        is_perception = agent == roles.get(PERCEPTION, PERCEPTION)
        if is_perception and agent != speaker:  # It learns as the speaker does.
            return self.transformation(speaker)
        return parts.transformation(self, parts.rate_of(self, agent, agents, roles))

    def phases(self, learner: Learner) -> list[Phase]:
        """Plain training is a chain of one generation."""
        players = _population(self, learner) if groups.is_populous(self) else learner
        phases = generations.phases(self, learner, players)
        if self.teaching_steps:
            pupil = in_lessons(self, learner, self.teaching_steps)
            phases.append(chains.teaching(pupil, self.teaching_steps, phases[-1]))
        return phases

    def metrics(self) -> dict[str, Metric]:
        length = {"mean_length": measures.mean_length} if parts.has_ends(self) else {}
        return {**self.columns.metrics, **length, **self.object_source().metrics()}

    def check(self) -> None:
        check_architecture(self)
        check_lengths(self)
        check_listener_rate(self)
        generations.check(self)
        if groups.is_populous(self) and groups.is_iterated(self):
            raise Error(
                f"--speakers={self.speakers} and --listeners={self.listeners} need "
                "--generations=1, as chances of an update do: a chain has one teacher."
            )


def _population(experiment: OneRound, learner: Learner) -> Population:
    sizes = experiment.speakers, experiment.listeners
    chances = experiment.speaker_chances, experiment.listener_chances
    return Population(
        learner,
        *sizes,
        match=experiment.matching(),
        graph=parts.graph(experiment, max(sizes)),
        chances=dict(zip(ROLES, map(graphs.chances, chances), strict=True)),
    )


def parts_seen(experiment: OneRound) -> dict[str, int]:
    """The number of parts in which each role sees an object."""
    source, views = experiment.object_source(), experiment.game()

    def both(data: Data) -> dict[str, jax.Array]:
        key, every = jax.random.key(0), Pool.whole(jax.numpy.arange(len(data.meanings)))
        every = every._replace(scalings=scalings_of(list(source.features()), data, every) or None)
        data = Split(every, every).applied_to(data)
        return {role: view(views, role, key, data, every.rows) for role in ROLES}

    seen = jax.eval_shape(both, source.shapes_with_arrays)
    return {role: parts_and_features(x.shape[1:])[0] for role, x in seen.items()}


def check_concatenation(experiment: OneRound, flag: str) -> None:
    """An agent that joins an object's parts, because of `flag`, needs some width for each."""
    agents, is_perceived = experiment.agents(), PERCEPTION in experiment.roles()
    joining = [x for x in ROLES if getattr(agents.get(x), "pooling", None) == "concat"]
    for role, count in parts_seen(experiment).items() if joining and not is_perceived else ():
        if role in joining and agents[role].width < count:
            width, _ = widths(experiment)[role]
            raise Error(f"{flag} needs a {width} of at least {count}, one a part.")
