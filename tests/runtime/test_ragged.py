import numpy as np
import pytest
import torch
from support.pads import assert_same

import cellc

LENGTHS = [3, 0, 5, 1]


@pytest.mark.parametrize("step", [(), (2,), (2, 4)])
@pytest.mark.parametrize("layout", ["TNC", "NTC", "NCT"])
def test_a_batch_agrees_with_torch_and_comes_apart_again(layout, step):
    generator = np.random.default_rng(0)
    rows = [generator.random((n, *step), "f4") for n in LENGTHS]
    tensors = list(map(torch.tensor, rows))
    expected = torch.nn.utils.rnn.pad_sequence(tensors, layout != "TNC", -1).numpy()
    if layout == "NCT":
        rows, expected = [np.moveaxis(row, 0, -1) for row in rows], np.moveaxis(expected, 1, -1)
    batch, lengths = cellc.pad_sequences(rows, layout, value=-1)
    assert_same(batch, expected)
    assert lengths.tolist() == LENGTHS
    for back, row in zip(cellc.unpad_sequences(batch, lengths, layout), rows, strict=True):
        assert_same(back, row)


def test_an_empty_list_takes_the_shape_and_type_of_the_others():
    batch, _ = cellc.pad_sequences(iter([[], [[1, 2]]]), "NTC", value=2**53 + 1, steps=2)
    assert batch.tolist() == [[[2**53 + 1] * 2] * 2, [[1, 2], [2**53 + 1] * 2]]
    assert cellc.pad_sequences([[], []])[0].shape == (0, 2)


def test_mixed_types_lose_nothing():
    assert cellc.pad_sequences([[1], [0.5]])[0].tolist() == [[1, 0.5]]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: cellc.pad_sequences([]), "no sequences"),
        (lambda: cellc.pad_sequences([1, 2]), "sequence 0 is one value"),
        (lambda: cellc.pad_sequences([np.ones((3, 2)), np.ones((2, 1))]), "sequence 1"),
        (lambda: cellc.pad_sequences([[1, 2]], steps=1), "2 steps, more than 1"),
        (lambda: cellc.pad_sequences([[1]], "CNT"), "layout must be one of"),
        (lambda: cellc.pad_sequences([[1]], value=np.nan), "cannot hold"),
        (lambda: cellc.unpad_sequences(np.ones((3, 2)), [1]), r"shape \(2,\)"),
        (lambda: cellc.unpad_sequences(np.ones((3, 2)), [1, 4]), "0 to 3, not 4"),
        (lambda: cellc.unpad_sequences(np.ones((3, 2)), [-1, 1]), "not -1"),
    ],
)
def test_bad_input_is_explained(call, message):
    with pytest.raises(ValueError, match=message):
        call()
