"""The terms that suit a channel, as the flags choose them."""

from typing import Any

from emjax.channels import Channel
from emjax.support.checks import is_zero
from emjax.support.errors import Error
from emjax.terms.regularisers import EntropyBonus, KLToAverage, LengthCost
from emjax.terms.reinforce import Reinforce
from emjax.terms.rounds import listener_loss, log_likelihood, slots_right
from emjax.terms.sums import Sum


def standard(
    channel: Channel,
    *,
    entropy_weight: Any = 0.05,
    baseline: str = "batch_mean",
    baseline_decay: Any = 0.99,
    kl_weight: Any = 0.0,
    ema_decay: Any = 0.99,
    length_cost: Any = 0.0,
    entropy_cooling_steps: int = 0,
    speaker_reward: str = "accuracy",
) -> dict[str, Any]:
    """The usual terms for `channel`: the "listener_loss", and the "speaker_loss" if it has one.

    The speaker's is a `Sum` of the parts that apply, of "reinforce", "length", "entropy" and "kl".
    The arguments have the meanings of the flags with their names.
    """
    rewards = {"accuracy": slots_right, "log_likelihood": log_likelihood}
    if speaker_reward not in rewards:
        raise Error(f"speaker_reward={speaker_reward!r} must be {' or '.join(rewards)}.")
    parts: dict[str, Any] = {}
    if channel.reinforced:
        cost = length_cost if channel.ends else 0
        parts["reinforce"] = Reinforce(baseline, baseline_decay, cost, rewards[speaker_reward])
    elif channel.ends:
        parts["length"] = LengthCost(length_cost)
    if not (channel.continuous or channel.sends_distributions):
        parts["entropy"] = EntropyBonus(entropy_weight, entropy_cooling_steps)
        if channel.reinforced and not is_zero(kl_weight):
            parts["kl"] = KLToAverage(kl_weight, ema_decay)
    return {"listener_loss": listener_loss} | ({"speaker_loss": Sum(parts)} if parts else {})
