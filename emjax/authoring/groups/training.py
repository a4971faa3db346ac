"""The settings of training: its budget, its optimiser and its loss."""

from dataclasses import dataclass

from emjax.authoring.groups.conditions import is_rewarded, plays, reinforces
from emjax.support.errors import Error
from emjax.support.settings import Settings, applies, choice, setting


@dataclass(frozen=True, kw_only=True)
class Budget(Settings, section="The sweep"):
    """How long the agents play."""

    steps: int = setting(
        15_000,
        "The training steps in which the agents play together, in each generation. If there is "
        "only one generation, you may raise it later.",
        least=1,
        sweepable=False,
        raisable=True,
        applies=plays,
    )
    stop_at: float = setting(
        0.0,
        "A run's play ends at the first evaluation in which its training accuracy is this or more. "
        "0 means never.",
        most=1,
        applies=plays,
    )


@dataclass(frozen=True, kw_only=True)
class Optimizer(Budget, section="Training"):
    """The batch, and each agent's step on it."""

    batch_size: int = setting(
        48, "The rounds of the game that each pair of agents plays in a training step.", least=1
    )
    optimizer: str = choice(
        "adam rmsprop sgd", "The optimiser, of which each agent has its own copy."
    )
    learning_rate: float = setting(1e-4, "The optimiser's learning rate.")
    schedule: str = choice(
        "constant cosine linear",
        "How the learning rate changes. cosine and linear take it to 0 over the steps of each "
        "phase of training.",
    )
    clip_norm: float = setting(
        0.0,
        "An agent's gradient is scaled down to at most this norm. 0 means no clipping.",
        off=0,
    )


@dataclass(frozen=True, kw_only=True)
class ListenerRate(Optimizer, section="Training"):
    """A learning rate of the listener's own."""

    listener_learning_rate: float = setting(
        -1.0,
        "The listener's learning rate. -1 means that of --learning_rate.",
        least=-1,
        applies=plays,
        off=-1,
    )


@dataclass(frozen=True, kw_only=True)
class Entropy(Settings, section="Training"):
    """The bonus that keeps a policy exploring."""

    entropy_weight: float = setting(
        0.1,
        "The weight of the bonus for the entropy of the speaker's messages, which keeps it "
        "exploring.",
        applies=lambda s: plays(s) and s.link != "softmax",
    )
    entropy_cooling_steps: int = setting(
        0,
        "The steps in which --entropy_weight falls linearly to 0, in each generation. With 0 it "
        "stays as it starts.",
        applies=lambda s: applies(s, "entropy_weight"),
    )


@dataclass(frozen=True, kw_only=True)
class Estimator(Entropy, section="Training"):
    """How a speaker learns from its reward, in a game of one round."""

    samples: int = setting(
        1,
        "The messages that are drawn for each round of a step. With several, each has the mean "
        "reward of the others as its baseline.",
        least=1,
        most=4096,
        applies=reinforces,
        needs="--link=rl",
    )
    speaker_reward: str = choice(
        "accuracy log_likelihood",
        "What the speaker is rewarded with: the listener's right answers, or minus its loss.",
        applies=is_rewarded,
        needs="--link=rl or exact",
    )
    baseline: str = choice(
        "none batch_mean moving_average standardized",
        "What REINFORCE subtracts from the reward. standardized subtracts the batch's mean, and "
        "then divides by its standard deviation.",
        applies=lambda s: reinforces(s) and s.samples == 1,
    )
    baseline_decay: float = setting(
        0.99,
        "The decay of the reward's moving average, with --baseline=moving_average.",
        most=1,
        applies=lambda s: reinforces(s) and s.samples == 1 and s.baseline == "moving_average",
    )
    kl_weight: float = setting(
        0.1,
        "The weight of a loss that keeps the speaker's policy near that of the moving average of "
        "its own weights. It is their KL divergence.",
        applies=is_rewarded,
        off=0,
    )
    ema_decay: float = setting(
        0.99,
        "The decay of the moving average of the speaker's weights, which --kl_weight uses.",
        most=1,
        applies=lambda s: is_rewarded(s) and s.kl_weight > 0,
    )


def check_listener_rate(s: ListenerRate) -> None:
    if -1 < (rate := s.listener_learning_rate) < 0:
        raise Error(f"--listener_learning_rate={rate} must be -1, or at least 0.")
