"""EGG's five formats, written here as its own code writes them."""

import dataclasses
import io
import os
import pickle
import sys
import types
import zipfile

import numpy as np
import pytest

import emjax
from emjax import metrics
from tests.readers.support import advice, measured, read, write

MEANINGS = np.array(list(np.ndindex(3, 3)))
ONE_HOT = np.eye(3, dtype=np.float32)[MEANINGS].reshape(9, 6)
MESSAGES = [[1 + a] + [4 + b] * b + [0] for a, b in MEANINGS.tolist()]
PADDED = np.array([[*row, 7, 3][:4] for row in MESSAGES])  # The speaker goes on after the end.
LENGTHS = np.array(list(map(len, MESSAGES)))
EXPECTED = tuple([tuple(map(str, row)) for row in x] for x in (MEANINGS.tolist(), MESSAGES))
LOG = 'Namespace(lr=0.1)\n{"loss": 0.5, "mode": "test"}\n' * 600


def joined(values, separator):
    return separator.join(map(str, values))


def objects_game():
    for meant, said in zip(MEANINGS.astype(float).tolist(), MESSAGES, strict=True):
        seen = joined(meant, ",")
        yield f"{seen} -> 9.0,9.0; {seen} -> {joined(said, ',')} -> 1 (label=1)\n"


def external_game():
    for meant, said in zip(ONE_HOT.tolist(), MESSAGES, strict=True):
        yield f"{joined(meant, ' ')};{joined(said, ' ')};tensor(1);1\n"


def events(messages):
    return (
        f"INPUTS\n{ONE_HOT.tolist()}\nLABELS\n{[0] * 9}\nMESSAGES\n{messages}\nOUTPUTS\n{[0] * 9}\n"
    )


DUMPS = {
    "objects": "".join(objects_game())
    + "\nUnique target vectors seen by sender: 9\nMessagses: 'msg' : msg_count: [('1,0', 1)]\n",
    "external": "".join(external_game()),
    "events": events(MESSAGES),
    "gumbel events": events([(0.2 * np.eye(8)[row] + 0.1).tolist() for row in MESSAGES]),
}


@pytest.mark.parametrize("name", DUMPS)
def test_a_dump_within_a_long_log(tmp_path, name):
    assert read(tmp_path, LOG + DUMPS[name] + "Accuracy: 0.9\n") == EXPECTED
    path = write(tmp_path, 2 * (LOG + DUMPS[name]))
    apart, together = advice(lambda: measured(path), "may have 2 languages")
    assert [each["rows"] for each in measured(path, **apart)] == [9, 9]
    assert measured(path, **together)["rows"] == 18


def test_what_follows_a_zero_is_dropped_only_if_zero_is_surely_the_end(tmp_path):
    assert read(tmp_path, events([[*row, 0] for row in PADDED.tolist()])) == EXPECTED
    path = write(tmp_path, events(MEANINGS.tolist()))
    ends, counts = advice(lambda: measured(path), "0 may end a message")
    assert [measured(path, **flags)["distinct_messages"] for flags in (ends, counts)] == [7, 9]


def test_the_channel_game_has_ranks_for_inputs(tmp_path):
    messages = sorted(MESSAGES, key=len)
    rows = (
        f"input: {i} -> message: {joined(x, ',')} -> output: 0\n" for i, x in enumerate(messages)
    )
    content = LOG + "".join(rows) + 'Mean accuracy wrt uniform distribution is 0.1\n{"unif": 0.1}'
    assert read(tmp_path, content) == ([(str(i),) for i in range(9)], sorted(EXPECTED[1], key=len))
    found = measured(write(tmp_path, content), frequency="powerlaw")["length_frequency"]
    assert found == pytest.approx(metrics.length_frequency(messages, -np.arange(9) + 9))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("".join(objects_game())[:-20], "line 9: this is not input -> candidates"),
        ("input: 0 -> message: 1 -> output: 0\ninput: 1 -> mess", "line 2: this is not input: N"),
        (events(MESSAGES[1:]), "line 6: there are 8 MESSAGES, for 9 INPUTS"),
        (events(str(MESSAGES)[:-5]), "line 6: this should be the whole list of MESSAGES"),
        (events(MESSAGES).split("MESSAGES")[0], "INPUTS with no MESSAGES"),
    ],
    ids=range(5),
)
def test_a_dump_that_was_cut_short_is_refused(tmp_path, content, message):
    with pytest.raises(emjax.Error, match=message):
        read(tmp_path, content)


def archived(content):
    with zipfile.ZipFile(stream := io.BytesIO(), "w") as archive:
        archive.writestr("interaction_gpu0/data.pkl", pickle.dumps(content, protocol=2))
    return stream.getvalue()


def test_a_pickle_that_asks_to_run_code_is_refused_and_runs_none(tmp_path):
    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    with pytest.raises(emjax.Error, match="mkdir, which is never run"):
        read(tmp_path, archived({"message": Payload()}))
    assert not (tmp_path / "ran").exists()


def test_a_small_pickle_of_a_huge_list_is_refused(tmp_path):
    nested = [1]
    for _ in range(40):
        nested = [nested, nested]
    with pytest.raises(emjax.Error, match="too large"):
        read(tmp_path, archived({"message": nested}))


@pytest.fixture
def torch():
    import torch

    return torch


@pytest.fixture
def saved(torch, monkeypatch):
    """Gives the bytes of `torch.save`, of an Interaction of EGG's if it is given fields."""
    fields = ("sender_input", "labels", "aux_input", "message", "message_length", "aux")
    kind = dataclasses.make_dataclass("Interaction", [(name, object, None) for name in fields])
    kind.__module__ = "egg.core.interaction"

    def save(content=None, **given):
        with monkeypatch.context() as patch:
            for name in ("egg", "egg.core", kind.__module__):
                patch.setitem(sys.modules, name, types.SimpleNamespace(Interaction=kind))
            torch.save(kind(**given) if given else content, stream := io.BytesIO())
        return stream.getvalue()

    return save


@pytest.mark.oracle
def test_an_interaction_opens_without_pytorch(tmp_path, torch, saved, monkeypatch):
    symbols, lengths = torch.tensor(PADDED), torch.tensor(LENGTHS)
    soft = torch.softmax(3 * torch.eye(8, requires_grad=True)[symbols], -1)
    common = {
        "sender_input": torch.tensor(ONE_HOT),
        "labels": torch.tensor(MEANINGS.T.copy(), dtype=torch.int32).T,
        "aux": {"acc": torch.arange(9) < 4, "mean": torch.tensor(0.5)},
    }
    contents = [
        saved(message=symbols, message_length=lengths, **common),
        saved(message=soft, message_length=lengths.float(), **common),
        saved(message=soft.bfloat16(), message_length=lengths.float(), **common),
    ]
    monkeypatch.setitem(sys.modules, "torch", None)
    for content in contents:
        assert read(tmp_path, content) == read(tmp_path, content, meaning="labels") == EXPECTED
    assert [x["rows"] for x in measured(write(tmp_path, contents[0]), group_by="acc")] == [4, 5]


@pytest.mark.oracle
def test_the_interactions_of_other_games(tmp_path, torch, saved):
    meant, symbols = torch.tensor(ONE_HOT), torch.arange(9) % 4
    for message in (symbols, torch.eye(4)[symbols]):  # one symbol, by REINFORCE and by Gumbel
        content = saved(sender_input=meant, message=message, message_length=torch.ones(4))
        assert read(tmp_path, content) == (EXPECTED[0], [(str(i % 4),) for i in range(9)])

    content = saved(message=torch.tensor(PADDED), message_length=torch.tensor(LENGTHS) - 0.5)
    assert read(tmp_path, content) == (None, EXPECTED[1])  # The zeros show where they end.
    with pytest.raises(emjax.Error, match="an Interaction with no message"):
        read(tmp_path, saved(sender_input=meant))
    with pytest.raises(emjax.Error, match="too large"):
        read(tmp_path, saved(message=torch.zeros(1).expand(10**5, 10**5)))


@pytest.mark.oracle
def test_what_pytorch_saves_and_prints(tmp_path, torch, saved):
    meant, said = torch.tensor(MEANINGS), list(map(torch.tensor, MESSAGES))
    records = [{"meaning": x, "message": y} for x, y in zip(meant, said, strict=True)]
    for content in (
        {"meaning": meant, "message": said},
        records,
        list(zip(said, meant, strict=True)),
    ):
        assert read(tmp_path, saved(content)) == EXPECTED
    assert read(tmp_path, saved(said)) == (None, EXPECTED[1])

    soft = [torch.softmax(torch.eye(30, requires_grad=True)[row], -1) for row in said]
    rows = (f'"{x.half()}","{y}"\n' for x, y in zip(meant, soft, strict=True))
    assert read(tmp_path, "meaning,message\n" + "".join(rows)) == EXPECTED
