"""emjax's parameters, under the names and in the layout of PyTorch's layers."""

import numpy as np


def linear(name, layer):
    biases = {f"{name}.bias": layer["bias"]} if "bias" in layer else {}
    return {f"{name}.weight": layer["kernel"].T} | biases


def norm(name, layer):
    return {f"{name}.weight": layer["scale"], f"{name}.bias": layer["bias"]}


def recurrent(name, cell, suffix=""):
    weights = {}
    for ours, theirs in (("input", "ih"), ("hidden", "hh")):
        weights[f"{name}.weight_{theirs}{suffix}"] = cell[ours]["kernel"].T
        weights[f"{name}.bias_{theirs}{suffix}"] = cell[ours]["bias"]
    if "fed" in cell:
        joined = np.concatenate([cell["input"]["kernel"], cell["fed"]["kernel"]])
        weights[f"{name}.weight_ih{suffix}"] = joined.T
    return weights


def attention(name, layer):
    parts = [layer[part] for part in ("query", "key", "value")]
    return linear(f"{name}.out_proj", layer["out"]) | {
        f"{name}.in_proj_weight": np.concatenate([part["kernel"].T for part in parts]),
        f"{name}.in_proj_bias": np.concatenate([part["bias"] for part in parts]),
    }


def transformer(name, p):
    blocks = [p[key] for key in ("self_attention", "object_attention", "feed_forward") if key in p]
    weights = linear(f"{name}.linear1", blocks[-1]["expand"])
    weights |= linear(f"{name}.linear2", blocks[-1]["contract"])
    for block, theirs in zip(blocks[:-1], ("self_attn", "multihead_attn"), strict=False):
        weights |= attention(f"{name}.{theirs}", block)
    for number, block in enumerate(blocks, 1):
        weights |= norm(f"{name}.norm{number}", block["norm"])
    return weights


def in_torch_layout(params):
    """A speaker's or a listener's parameters, under the names of the PyTorch model's."""
    p = params["params"]
    p = p | p.get("listener", {})
    weights = linear("encoder.project", p["encoder"]["project"]) if "encoder" in p else {}
    if "embed" in p:
        weights["embed.weight"] = p["embed"]["embedding"]
    for name in {"output", "first_cell", "bilinear", "combine"} & set(p):
        weights |= linear(name, p[name])
    if "gru" in p:
        weights = {name.removeprefix("encoder."): x for name, x in weights.items()}
        return weights | recurrent("gru", p["gru"] | {"input": p["input"]}, "_l0")
    if "lstm" in p:
        return weights | recurrent("lstm", p["lstm"]) | norm("norm", p["norm"])
    if "forward" in p:
        weights |= recurrent("reader", p["forward"], "_l0")
        return weights | recurrent("reader", p["backward"], "_l0_reverse")
    return weights | transformer("layer" if "output" in p else "reader", p)


def load(game, networks):
    import torch

    for name, params in networks.items():
        weights = {key: torch.tensor(np.array(x)) for key, x in in_torch_layout(params).items()}
        getattr(game, name).load_state_dict(weights)


def blocks_of(perception):
    weighted = [layer for layer in perception if hasattr(layer, "weight")]
    return zip(weighted[::2], weighted[1::2], strict=True)


def load_perception(perception, variables):
    import torch

    for i, (convolution, _) in enumerate(blocks_of(perception)):
        weights = variables["params"][f"block{i}"]
        convolution.weight.data = torch.tensor(np.array(weights["kernel"]).transpose(3, 2, 0, 1))
        convolution.bias.data = torch.tensor(np.array(weights["bias"]))


def second_layer(params):
    return {name.removesuffix("_2"): x for name, x in params.items() if name.endswith("_2")}


def filled(module, weights):
    import torch

    module.load_state_dict(
        {k.removeprefix("."): torch.tensor(np.array(x)) for k, x in weights.items()}
    )
    return module


def stacked_grus(p):
    import torch

    weights = {}
    for number, layer in enumerate([p, second_layer(p)]):
        weights |= recurrent("", layer["gru"] | {"input": layer["input"]}, f"_l{number}")
    return filled(torch.nn.GRU(8, 8, 2, batch_first=True), weights)
