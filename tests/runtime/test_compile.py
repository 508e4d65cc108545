"""Weights are strict, and options are checked before anything is built."""

import numpy as np
import pytest
import safetensors.numpy
import torch
from support.comparisons import assert_same_results
from support.modules import DEEP, GRU, normal

from cellc.runtime.machine import can_run, find_target

X = normal(4, 2, 5)


def test_weights_come_from_mappings_and_files(tmp_path):
    module = GRU.compile(seed=0)
    weights = dict(module.weights)
    safetensors.numpy.save_file(weights, tmp_path / "w.safetensors")
    np.savez(tmp_path / "w.npz", **weights)
    for source in (
        tmp_path / "w.safetensors",
        str(tmp_path / "w.npz"),
        {name: torch.tensor(value, requires_grad=True) for name, value in weights.items()},
        {name: np.asfortranarray(value, ">f8") for name, value in reversed(weights.items())},
        {name: value.tolist() for name, value in weights.items()},
    ):
        assert_same_results(GRU.compile(source)(X), module(X))


def test_a_module_owns_its_weights_and_never_changes():
    weights = {name: normal(*shape) for name, shape in GRU.weight_shapes.items()}
    module = GRU.compile(weights)
    expected = module(X)
    weights["weight_ih"][...] = 0
    assert_same_results(module(X), expected)
    assert_same_results(module.reference(X), expected, 1e-5)
    with pytest.raises(ValueError, match="read-only"):
        module.weights["weight_ih"][0] = 0
    with pytest.raises(TypeError):
        module.weights["weight_ih"] = 0


def test_a_seed_decides_the_weights():
    first, again, other = (GRU.compile(seed=seed).weights["weight_hh"] for seed in (1, 1, 2))
    assert (first == again).all() and (first != other).all()


def test_every_mismatch_is_listed():
    weights = dict(GRU.compile(seed=0).weights)
    weights["bias"], weights["weight_ih"] = weights.pop("bias_hh"), weights["weight_ih"].T
    with pytest.raises(ValueError) as caught:
        GRU.compile(weights)
    assert str(caught.value).splitlines()[1:] == [
        "  missing: bias_hh",
        "  extra: bias",
        "  misshapen: weight_ih is (5, 33), not (33, 5)",
    ]


def test_a_checkpoint_with_a_layer_too_many():
    with pytest.raises(ValueError, match="extra: weight_ih_l3, "):
        DEEP.compile(torch.nn.LSTM(5, 9, num_layers=4, bidirectional=True).state_dict())


def test_a_stacks_checkpoint_for_a_plain_cell():
    with pytest.raises(ValueError, match=r"wrap the cell in stack\("):
        GRU.compile(torch.nn.GRU(5, 11).state_dict())


@pytest.mark.parametrize("name", ["w.safetensors", "w.npz", "w.txt"])
def test_a_file_that_holds_no_weights(tmp_path, name):
    (tmp_path / name).write_text("not weights")
    with pytest.raises(ValueError, match=f"cannot read weights from .*{name}"):
        GRU.compile(tmp_path / name)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"seed": None}, "needs weights"),
        ({"weights": {}}, "not both"),
        ({"layout": "TCN"}, "layout must be one of TNC, NTC, NCT"),
        ({"dtype": "int32"}, "dtype must be"),
        ({"threads": 0}, "threads must be"),
        ({"threads": 10**6}, "threads must be"),
        ({"target": "sse"}, "unknown target 'sse'"),
        ({"precision": "int1"}, "precision"),
    ],
)
def test_a_wrong_option_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        GRU.compile(**{"seed": 0} | options)


def test_a_target_that_this_processor_lacks_is_refused():
    foreign = "avx2" if can_run(find_target("neon")) else "neon"
    with pytest.raises(ValueError, match="lacks the instructions"):
        GRU.compile(seed=0, target=foreign)
