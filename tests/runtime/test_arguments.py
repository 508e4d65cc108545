"""Any array gives the result of a clean copy, and a wrong one an error that names it."""

import collections
import gc
import pickle
import sys
import tracemalloc
import types

import numpy as np
import pytest
import torch
from support.comparisons import assert_same_results, random_call
from support.modules import GRU, MIXED, normal
from support.random_cells import in_layout

import cellc


@pytest.fixture(scope="module")
def gru():
    return GRU.compile(seed=0)


@pytest.fixture(scope="module")
def mixed():
    return MIXED.compile(seed=0)


def clean_call(layout="TNC"):
    """Arguments for MIXED that need no conversion."""
    inputs, keywords = random_call(MIXED, 0, 6, 3, layout, resets=True)
    return changed(lambda a: a.astype("f") if a.dtype == float else a, [inputs, keywords])


def changed(change, value):
    if isinstance(value, dict):
        return {key: changed(change, item) for key, item in value.items()}
    return [changed(change, item) for item in value] if isinstance(value, list) else change(value)


def unaligned(array):
    moved = np.empty(array.nbytes + 1, np.uint8)[1:].view(array.dtype).reshape(array.shape)
    moved[...] = array
    return moved


def in_records(array):
    records = np.zeros(array.shape, [("value", array.dtype), ("other", "u1")])
    records["value"] = array
    return records["value"]


def spaced(array):
    return np.stack([array, array, array], -1)[..., 1]


class Subclass(np.ndarray):
    pass


class OnlyDLPack:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


WRITABLE_FORMS = {
    "transposed": np.asfortranarray,
    "reversed": lambda a: np.flip(np.flip(a).copy()),
    "spaced": spaced,
    "cropped": lambda a: np.pad(a, 1)[(slice(1, -1),) * a.ndim],
    "unaligned": unaligned,
    "in records": in_records,
    "subclass": lambda a: a.view(Subclass),
    "unpickled": lambda a: pickle.loads(pickle.dumps(a)),
}
FORMS = WRITABLE_FORMS | {
    "read-only": lambda a: np.broadcast_to(a, a.shape),
    "byte-swapped": lambda a: a.astype(a.dtype.newbyteorder()),
    "other widths": lambda a: a.astype(float if a.dtype.kind == "f" else np.uint8),
    "list": lambda a: tuple(a.tolist()),
    "memoryview": memoryview,
    "DLPack": OnlyDLPack,
    "tensor": lambda a: torch.tensor(a, requires_grad=a.dtype.kind == "f"),
}


@pytest.mark.parametrize("layout", ["TNC", "NTC", "NCT"])
@pytest.mark.parametrize("form", FORMS)
def test_any_array_gives_the_result_of_a_clean_copy(form, layout):
    module, (inputs, keywords) = MIXED.compile(seed=0, layout=layout), clean_call(layout)
    expected = module(*inputs, **keywords)
    assert_same_results(module(*changed(FORMS[form], inputs), **keywords), expected)
    for key in keywords:
        other = keywords | {key: changed(FORMS[form], keywords[key])}
        assert_same_results(module(*inputs, **other), expected)


@pytest.mark.parametrize("form", WRITABLE_FORMS)
def test_out_may_be_any_view(mixed, form):
    inputs, keywords = clean_call()
    expected = mixed(*inputs, **keywords)
    out = [WRITABLE_FORMS[form](np.full_like(value, 7)) for value in expected[0]]
    y, state = mixed(*inputs, **keywords, out=tuple(out))
    assert y.total is out[2]
    assert_same_results((out, state), expected)


def test_a_transposed_state_passes_through_a_call_of_no_steps(mixed):
    inputs, keywords = clean_call()
    start = changed(np.asfortranarray, keywords["state"])
    _, state = mixed(*(x[:0] for x in inputs), state=start, given=keywords["given"])
    np.testing.assert_equal(state, start)


@pytest.mark.parametrize("shape", [(1, 3, 5), (6, 1, 5), (6, 3, 1), ()])
def test_a_broadcast_input(gru, shape):
    x = np.broadcast_to(normal(*shape), (6, 3, 5))
    assert_same_results(gru(x), gru(x.copy()))


@pytest.mark.parametrize("shift", [-1, 0, 1])
def test_out_may_overlap_the_input(gru, shift):
    room = normal(302, 3, 11)
    x = room[1:301, :, :5]
    expected = gru(x.copy())
    assert_same_results(gru(x, out=room[1 + shift : 301 + shift]), expected)


def test_offsets_beyond_two_to_the_thirty_one(gru):
    try:  # the pages between the rows are never touched
        room = np.empty(2**31 + 2**20, np.float32)
    except MemoryError:
        pytest.skip("this system cannot reserve 9 GB of addresses")
    x = normal(2, 2, 5)
    for strides in [(2**33 + 64, 64, 4), (64, 2**33 + 64, 4), (64, 128, 2**31 + 256)]:
        far = np.lib.stride_tricks.as_strided(room, x.shape, strides)
        far[...] = x
        assert_same_results(gru(far), gru(x))
    out = np.lib.stride_tricks.as_strided(room, (2, 2, 11), (2**33 + 64, 64, 4))
    assert_same_results(gru(x, out=out, lengths=[2, 1]), gru(x, lengths=[2, 1]))


def test_states_and_givens_may_be_partial_in_any_order_and_any_mapping(mixed):
    inputs, keywords = clean_call()
    state, gain = keywords["state"], np.full((3, 1), 0.25, "f")
    expected = mixed(*inputs, state=state, given={"gain": gain, "shift": np.full((3, 4), 0.5)})
    for kind in (dict, collections.OrderedDict, types.MappingProxyType):
        for value in (gain, 0.25, [0.25]):
            backwards = kind(dict(reversed(state.items())))
            found = mixed(*inputs, state=backwards, given=kind({"gain": value}))
            assert_same_results(found, expected)
    zeros = {name: 0 * value for name, value in state.items()} | {"h": state["h"]}
    assert_same_results(
        mixed(*inputs, state={"h": state["h"]}, given={"gain": gain}),
        mixed(*inputs, state=zeros, given={"gain": gain}),
    )


def test_results_are_never_reused_and_arguments_never_written(mixed):
    inputs, keywords = clean_call()
    first = mixed(*inputs, **keywords)
    kept = pickle.loads(pickle.dumps((tuple(first[0]), first[1])))
    mixed(*inputs, **keywords | {"state": first[1]})
    assert_same_results(first, kept)
    np.testing.assert_equal([inputs, keywords], clean_call())


def test_reference_takes_the_out_that_the_call_takes(gru):
    x, out = normal(4, 2, 5), np.empty((4, 2, 11), np.float32)
    assert gru.reference(x)[0].dtype == np.float64
    assert gru.reference(x, out=out)[0] is out
    np.testing.assert_allclose(out, gru(x)[0], atol=1e-6)


X, Y = normal(4, 2, 5), normal(4, 2, 11)
MISTAKES = [
    ((), {}, TypeError, r"got 0 inputs, but the cell takes 1 \(x\)"),
    ((X, X), {}, TypeError, "got 2 inputs"),
    ((None,), {}, ValueError, "the input x has shape"),
    ((X[..., :4],), {}, ValueError, r"x has shape \(4, 2, 4\); expected \(4, 2, 5\)"),
    ((X[0, 0],), {}, ValueError, r"expected \(T, N, 5\) or \(T, 5\)"),
    ((X[None],), {}, ValueError, r"expected \(T, N, 5\) or \(T, 5\)"),
    ((X + 1j,), {}, TypeError, "must hold real numbers"),
    ((X.astype(str),), {}, TypeError, "must hold real numbers"),
    (([[1] * 5, [1]],), {}, ValueError, "x is not an array"),
    ((X,), {"steps": 3}, ValueError, "steps is 3, but the input has 4"),
    ((X,), {"lengths": np.array([5, 1])}, ValueError, "a length of 5 is outside 0 to 4"),
    ((X,), {"lengths": np.array([1, -1])}, ValueError, "a length of -1"),
    ((X,), {"lengths": np.array([1, 2**32 + 1])}, ValueError, "a length of 4294967297"),
    ((X,), {"lengths": np.array([1])}, ValueError, r"lengths has shape \(1,\)"),
    ((X,), {"lengths": [1.5, 2]}, TypeError, "lengths must hold integers"),
    ((X,), {"state": {"h": Y[:3, 0]}}, ValueError, r"state h has shape \(3, 11\)"),
    ((X,), {"state": {"h": Y[0, 0]}}, ValueError, r"state h has shape \(11,\)"),
    ((X,), {"state": {"c": Y[0]}}, ValueError, "no state 'c'"),
    ((X,), {"state": Y[0]}, TypeError, r"state must be a dict with the keys \['h'\]"),
    ((X,), {"given": {"gain": 1}}, ValueError, "no given 'gain'"),
    ((X,), {"given": Y}, TypeError, "given must be a dict"),
    ((X,), {"out": Y[:3]}, ValueError, "out has shape"),
    ((X,), {"out": Y.astype(float)}, TypeError, "out has dtype float64"),
    ((X,), {"out": np.broadcast_to(Y, Y.shape)}, ValueError, "out is read-only"),
    ((X,), {"out": ()}, TypeError, "out must be a NumPy array"),
]


@pytest.mark.parametrize(("inputs", "keywords", "error", "message"), MISTAKES)
def test_a_wrong_argument_is_named(gru, inputs, keywords, error, message):
    for call in (gru, gru.reference):
        with pytest.raises(error, match=message):
            call(*inputs, **keywords)


def test_wrong_givens_resets_and_second_inputs(mixed):
    (x, tokens), keywords = clean_call()
    with pytest.raises(ValueError, match="the given gain is missing"):
        mixed(x, tokens)
    with pytest.raises(ValueError, match=r"token has shape \(5, 3\)"):
        mixed(x, tokens[:5], **keywords)
    with pytest.raises(TypeError, match="token must hold integers"):
        mixed(x, tokens + 0.5, **keywords)
    with pytest.raises(ValueError, match=r"resets has shape \(3, 6\)"):
        mixed(x, tokens, **keywords | {"resets": in_layout(keywords["resets"], "NTC")})


@pytest.mark.parametrize("token", [-1, 5, 2**24 + 1, 2**32 + 1, -(2**63)])
def test_a_token_outside_its_table(mixed, token):
    (x, tokens), keywords = clean_call()
    tokens[3, 1] = token
    for call in (mixed, mixed.reference):
        with pytest.raises(ValueError, match="outside its table"):
            call(x, tokens, given=keywords["given"])


def test_an_integer_too_large_to_be_exact_is_refused(mixed):
    inputs, keywords = clean_call()
    for count in (2**24, 2**24 + 1):  # the first is passed by what the steps add
        with pytest.raises(ValueError, match="outside ±16,777,216"):
            mixed(*inputs, given=keywords["given"], state={"count": np.full(3, count)})


def test_a_large_unsigned_integer_does_not_wrap_round(mixed):
    inputs, keywords = clean_call()
    state = {"count": np.full(3, 2**64 - 1, np.uint64)}
    with pytest.raises(ValueError, match="outside ±16,777,216"):
        mixed(*inputs, given=keywords["given"], state=state)


def test_calls_leak_no_references_and_no_memory(gru, mixed):
    inputs, keywords = clean_call()
    out, state, live = tuple(mixed(*inputs, **keywords)[0]), gru(X)[1], gru.stream(batch=2)
    bad_tokens, own_y, long_x = inputs[1] + 5, Y.copy(), normal(400, 2, 5)

    def calls():
        gru(X), gru(long_x), gru(X, state=state, out=own_y), gru.step(X[0], state=state), live(X)
        gru(X.astype(float), lengths=[1, 2]), gru(own_y[..., :5], out=own_y)
        mixed(*inputs, **keywords), mixed(*inputs, **keywords, out=out)
        for mistake in ({"state": {"h": Y}}, {"state": {"c": Y}}, {"lengths": np.array([9, 9])}):
            with pytest.raises(ValueError):
                gru(X, **mistake)
        with pytest.raises(ValueError):
            mixed(inputs[0], bad_tokens, **keywords)

    def census():
        gc.collect()
        watched = [X, Y, own_y, state, state["h"], *inputs, *out, keywords["lengths"]]
        watched += [keywords["resets"], *keywords["state"].values(), *keywords["given"].values()]
        return np.array([*map(sys.getrefcount, [*watched, X.dtype, bad_tokens.dtype, None])])

    calls()
    before = census()
    tracemalloc.start()
    for _ in range(100):
        calls()
    after, grown = census(), tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert abs(after - before).max() < 50
    assert grown < 100 * 56  # less than one empty dict or pair a round


def test_a_batch_of_more_than_65536(gru):
    x = normal(2, 70_000, 5)
    y, _ = gru(x)
    np.testing.assert_allclose(y[:, -3:], gru(x[:, -3:])[0], atol=1e-6)


def test_padded_batches_come_from_lists_and_go_back(gru):
    sequences = [normal(length, 5, seed=length) for length in (3, 0, 7)]
    x, lengths = cellc.pad_sequences(sequences)
    outputs = cellc.unpad_sequences(gru(x, lengths=lengths)[0], lengths)
    for sequence, y in zip(sequences, outputs, strict=True):
        np.testing.assert_allclose(y, gru(sequence)[0], atol=1e-6)
