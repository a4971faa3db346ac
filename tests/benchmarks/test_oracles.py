"""With the same weights and batch, emjax and PyTorch give the same losses and gradients."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from emjax import Fashion, ILMShapes, ILMSymbolic, OneHot, agents
from emjax.agents.initial import pytorch_init
from emjax.agents.perception import Perception
from emjax.authoring.assembly import assemble
from emjax.games.splits import Pool
from tests.benchmarks.layouts import (
    blocks_of,
    filled,
    in_torch_layout,
    linear,
    load,
    load_perception,
    recurrent,
    second_layer,
    stacked_grus,
    transformer,
)
from tests.support import built, loss_and_gradients, spoken

pytestmark = pytest.mark.oracle


def target_first(batch):
    """The same rounds, with each target where the PyTorch games expect it."""
    places = jax.vmap(jnp.roll)(batch.places, -batch.target)
    return batch.replace(places=places, target=0 * batch.target)


def assert_same_gradients(game, grads, atol=2e-6):
    for agent in ("speaker", "listener"):
        ours = in_torch_layout(grads[agent])
        for name, parameter in getattr(game, agent).named_parameters():
            np.testing.assert_allclose(ours[name], parameter.grad, 1e-3, atol, err_msg=name)


@pytest.mark.parametrize(
    "settings",
    [
        *(
            {"arch": arch, "attention": attention}
            for arch in ("lstm", "transformer")
            for attention in ("none", "speaker", "listener", "both")
        ),
        {"arch": "lstm", "attention": "none", "encoder": "concat", "message_length": 4},
        {"arch": "lstm", "lstm_input": "fed", "first_cell": "tanh", "message_length": 3},
        {"heads": 4, "attributes": 4, "values": 4, "message_length": 4, "baseline": "batch_mean"},
        {"listener_attention": "unscaled", "attributes": 3, "entropy_weight": 0.3, "kl_weight": 2},
    ],
    ids=lambda settings: "-".join(map(str, settings.values())),
)
def test_onehot_losses_and_gradients_agree(settings):
    import torch

    from benchmarks.torch_onehot import Game

    point = OneHot(**settings, batch_size=256)  # enough rounds for some to succeed by chance
    key, rng = jax.random.key(0), np.random.default_rng(0)
    learner, data = built(point)
    state = jax.jit(learner.init)(key, data)

    def jostled(tree):  # layer norms leave 1 and 0, and the moving average leaves the speaker
        return jax.tree.map(lambda x: np.float32(x + 0.05 * rng.normal(size=x.shape)), tree)

    state = state._replace(params=jostled(state.params), terms=jostled(state.terms))
    rounds = target_first(
        learner.game.deal(key, data, state.split.train, state.split.train.draw(key, 256))
    )
    symbols = rng.integers(point.vocab_size, size=(point.batch_size, point.message_length))
    _, (metrics, *_), grads = jax.jit(lambda: loss_and_gradients(learner, state, rounds, symbols))()

    game = Game(point)
    load(game, state.params | {"ema": state.terms["speaker_loss"]["kl"]})
    candidates = torch.tensor(np.asarray(rounds.candidates))
    speaker_loss, listener_loss = game(candidates[:, 0], candidates, message=torch.tensor(symbols))
    (speaker_loss + listener_loss).backward()

    assert metrics["batch_acc"] > 0, "the policy gradient would go untested"
    assert metrics["kl"] > 0.01
    assert metrics["speaker_loss"] == pytest.approx(speaker_loss.item(), abs=1e-5)
    assert metrics["listener_loss"] == pytest.approx(listener_loss.item(), abs=1e-5)
    assert_same_gradients(game, grads)


@pytest.mark.parametrize("name", ["per_type", "per_round", "shapes"])
def test_the_image_games_losses_and_gradients_agree(name):
    import torch

    from benchmarks import torch_fashion, torch_shapes
    from benchmarks.sides import data_for

    shared, key = {"width": 16, "batch_size": 24, "vocab_size": 8}, jax.random.key(0)
    if name == "shapes":
        scenes = {"size": 16, "train_examples": 50, "holdout_examples": 2, "channels": 2}
        point = ILMShapes(**shared, **scenes, dropout=0, listener_loss="cross_entropy")
    else:
        point = Fashion(**shared, images_per_type=2, candidates=3, sampling=name)
    learner, data = assemble(point).learner, data_for(point)
    (stimuli,) = data.arrays.values()
    stimuli[:] = np.random.default_rng(0).uniform(0, 255 if name == "shapes" else 1, stimuli.shape)
    symbols = np.random.default_rng(0).integers(8, size=(24, point.message_length))

    @jax.jit
    def ours(data):
        state = learner.init(key, data)
        batch = learner.game.deal(key, data, state.split.train, jnp.arange(24))
        batch = batch if name == "shapes" else target_first(batch)
        return state.params, batch, loss_and_gradients(learner, state, batch, symbols)

    params, batch, (loss, _, grads) = ours(data)
    batch, symbols = jax.tree.map(lambda x: torch.tensor(np.array(x)), (batch, symbols))
    if name == "shapes":
        game = torch_shapes.Game(point, torch.tensor(stimuli))
        load_perception(game.perception, params.pop("perception"))
        load(game, params)
        expected = game.loss(torch.tensor(stimuli)[batch.objects.long()], symbols)
    else:
        game = torch_fashion.Game(point, torch.tensor(stimuli))
        load(game, params | {"ema": params["speaker"]})
        rounds = (batch.table[None], batch.places.long())
        rounds = rounds if name == "per_type" else (batch.candidates,)
        expected = sum(game(batch.shown, *rounds, message=symbols))
    expected.backward()
    assert loss == pytest.approx(expected.item(), abs=1e-4)
    assert_same_gradients(game, grads, atol=1e-4 if name == "shapes" else 2e-6)
    game.step()  # its own dealing works too


@pytest.mark.parametrize("link", ["softmax", "rl"])
@pytest.mark.parametrize("space", [{}, {"attributes": 5, "values": 10}], ids=["33x2", "10x5"])
def test_gru_losses_and_gradients_agree(link, space):
    import torch

    from benchmarks.torch_symbolic import Game

    point, key, rng = ILMSymbolic(link=link, **space), jax.random.key(0), np.random.default_rng(0)
    learner, data = built(point)
    state = jax.jit(learner.init)(key, data)
    state = state._replace(terms=jax.tree.map(lambda _: jnp.float32(0.3), state.terms))
    rows = rng.integers(len(data.meanings), size=100)
    meanings, symbols = point.meanings()[rows].astype(int), rng.integers(4, size=(100, 6))

    @jax.jit
    def ours(data):
        batch = learner.game.deal(key, data, Pool.whole(jnp.asarray(rows)), jnp.arange(100))
        return loss_and_gradients(learner, state, batch, symbols if link == "rl" else None)

    loss, feedback, grads = ours(data)

    game = Game(point)
    game.baseline = 0.3
    load(game, state.params)
    (expected := game.loss(torch.tensor(meanings), torch.tensor(symbols))).backward()
    assert loss == pytest.approx(expected.item(), abs=1e-5)
    if link == "rl":
        term = learner.terms["speaker_loss"].parts["reinforce"]
        assert term.update(0.3, feedback.interaction, None) == pytest.approx(game.baseline)
    assert_same_gradients(game, grads)


@pytest.mark.parametrize(
    ("settings", "theirs"),
    [
        ({"optimizer": "adam"}, "Adam"),
        ({"optimizer": "rmsprop"}, "RMSprop"),
        ({"optimizer": "sgd"}, "SGD"),
        ({"optimizer": "sgd", "clip_norm": 0.5, "schedule": "linear"}, "SGD"),
        ({"optimizer": "adam", "clip_norm": 0.5, "schedule": "cosine"}, "Adam"),
        ({"weight_decay": 3.0, "clip_norm": 0.5, "schedule": "cosine"}, "AdamW"),
    ],
)
def test_optimisers_agree_with_their_clipping_and_schedules(settings, theirs):
    import torch

    # The smallest gradients show where epsilon sits.
    grads = np.float32(np.random.default_rng(0).normal(size=(20, 4)) * [1, 1e-3, 1e-6, 1e-8])
    params, parameter = jnp.zeros(4), torch.zeros(4, requires_grad=True)
    decay = {name: x for name, x in settings.items() if name == "weight_decay"}
    point = (Fashion if decay else OneHot)(**settings, listener_learning_rate=0.01, steps=20)
    optimizer, schedulers = point.transformation("listener"), torch.optim.lr_scheduler
    rival = getattr(torch.optim, theirs)([parameter], 0.01, **decay)
    scheduler = {
        None: lambda: schedulers.ConstantLR(rival, 1.0),
        "linear": lambda: schedulers.LinearLR(rival, 1.0, 0.0, 20),
        "cosine": lambda: schedulers.CosineAnnealingLR(rival, 20),
    }[settings.get("schedule")]()
    state = optimizer.init(params)
    for grad in grads:
        updates, state = optimizer.update(jnp.asarray(grad), state, params)
        params, parameter.grad = optax.apply_updates(params, updates), torch.tensor(grad)
        torch.nn.utils.clip_grad_norm_([parameter], settings.get("clip_norm", np.inf))
        rival.step()
        scheduler.step()
    np.testing.assert_allclose(params, parameter.detach(), 1e-4)


@pytest.mark.parametrize("arch", ["LSTM", "GRU", "Transformer"])
def test_listeners_of_two_layers_agree(arch):
    import torch

    from benchmarks.torch_onehot import sinusoids

    ours, key = getattr(agents, f"{arch}Listener")(8, layers=2), jax.random.key(0)
    message = jax.nn.one_hot(np.random.default_rng(0).integers(5, size=(6, 3)), 5)
    variables = jax.jit(lambda: pytorch_init(key, ours.init(key, message, method="read")))()
    p = variables["params"]
    x, layers = torch.tensor(np.array(message @ p["embed"]["embedding"])), [p, second_layer(p)]
    if arch == "GRU":
        x = stacked_grus(p)(x)[0]
    elif arch == "LSTM":
        weights = {}
        for number, layer in enumerate(layers):
            weights |= recurrent("", layer["forward"], f"_l{number}")
            weights |= recurrent("", layer["backward"], f"_l{number}_reverse")
        x = filled(torch.nn.LSTM(8, 4, 2, batch_first=True, bidirectional=True), weights)(x)[0]
    else:
        x = x + sinusoids(3, 8)
        for layer in layers:
            encoder = torch.nn.TransformerEncoderLayer(8, 1, 16, 0.0, batch_first=True)
            x = filled(encoder, transformer("", layer))(x)
    found = jax.jit(lambda: ours.apply(variables, message, method="read"))()
    np.testing.assert_allclose(found, x.detach(), atol=1e-5)


@pytest.mark.parametrize("arch", ["lstm", "gru", "transformer"])
def test_speakers_of_two_layers_agree(arch):
    import torch

    from benchmarks import torch_onehot

    point = OneHot(arch=arch, layers=2, width=8, message_length=3, attention="none")
    (learner, data), key = built(point), jax.random.key(0)
    params, shown = (
        jax.jit(learner.init)(key, data).params,
        point.game().speaker_view(key, data.meanings),
    )
    turn, p = jax.jit(spoken)(learner, params, shown), params["speaker"]["params"]
    objects, message = (
        torch.tensor(np.array(shown)),
        torch.tensor(np.array(turn.message)).argmax(-1),
    )
    if arch == "gru":
        project = filled(torch.nn.Linear(16, 8), linear("", p["encoder"]["project"]))
        first = torch.nn.functional.gelu(project(objects)).mean(1)
        states = stacked_grus(p)(torch.zeros(64, 3, 8), torch.stack([first, first]))[0]
        expected = filled(torch.nn.Linear(8, 16), linear("", p["output"]))(states)
    elif arch == "transformer":
        theirs = filled(
            torch_onehot.TransformerSpeaker(point, 16), in_torch_layout(params["speaker"])
        )
        decoder = torch.nn.TransformerDecoder(theirs.layer, 2)
        filled(decoder.layers[1], transformer("", second_layer(p)))
        theirs.layer = decoder
        expected = theirs(objects, message)[1]
    else:
        theirs = filled(torch_onehot.LSTMSpeaker(point, 16), in_torch_layout(params["speaker"]))
        lower, state = theirs.lstm, []
        upper = filled(torch.nn.LSTMCell(8, 8), recurrent("", p["lstm_2"]))

        def both(x, top):
            state.append(lower(x, state[-1] if state else top))  # Each layer starts alike.
            return upper(state[-1][0], top)

        del theirs.lstm
        theirs.lstm = both
        expected = theirs(objects, message)[1]
    np.testing.assert_allclose(turn.logits, expected.detach(), atol=1e-5)


def test_perception_agrees_in_training_and_frozen():
    import torch

    from benchmarks.torch_shapes import perception

    images = np.random.default_rng(0).random((6, 36, 36, 3), np.float32)
    ours, theirs = Perception(channels=8), perception(8)
    variables = jax.jit(lambda key: pytorch_init(key, ours.init(key, images)))(jax.random.key(0))
    fresh = theirs[0].weight.abs().max().item()
    assert np.abs(variables["params"]["block0"]["kernel"]).max() == pytest.approx(fresh, 0.05)
    load_perception(theirs, variables)
    inputs = torch.tensor(images).permute(0, 3, 1, 2)

    frozen = theirs.eval()(inputs)
    np.testing.assert_allclose(jax.jit(ours.apply)(variables, images), frozen.detach(), atol=1e-5)

    def loss(variables):
        vectors, changed = ours.apply(variables, images, True, mutable=["batch_stats"])
        return jnp.sin(vectors).mean(), changed["batch_stats"]

    (found, statistics), grads = jax.jit(jax.value_and_grad(loss, has_aux=True))(variables)
    (expected := theirs.train()(inputs).sin().mean()).backward()
    assert found == pytest.approx(expected.item(), abs=1e-4)
    for i, (convolution, norm_) in enumerate(blocks_of(theirs)):
        found, (mean, variance) = grads["params"][f"block{i}"], statistics[f"block{i}"]["moments"]
        kernel = found["kernel"].transpose(3, 2, 0, 1)
        np.testing.assert_allclose(kernel, convolution.weight.grad, 1e-2, 1e-4)
        np.testing.assert_allclose(found["bias"], convolution.bias.grad, 1e-2, 1e-4)
        np.testing.assert_allclose(found["scale"], norm_.weight.grad, 1e-2, 1e-4)
        np.testing.assert_allclose(found["shift"], norm_.bias.grad, 1e-2, 1e-4)
        np.testing.assert_allclose(mean, norm_.running_mean, atol=1e-5)
        # Both start at 1 and keep 0.9 of it. PyTorch's share of the batch is the unbiased variance.
        n = 6 * [18, 18, 18, 9, 9, 4, 4, 2][i] ** 2
        np.testing.assert_allclose(
            (variance - 0.9) * n / (n - 1), norm_.running_var - 0.9, atol=1e-5
        )
