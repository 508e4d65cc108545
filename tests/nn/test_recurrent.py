"""`Recurrent` as a PyTorch module, and its gradients on awkward sequences."""

import copy
import io
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from support.training import flat, layer_of, tagger, tagger_arguments, with_gradients
from torch.autograd import forward_ad
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

import cellc
import cellc.nn

T, N = 6, 3


@pytest.fixture
def layer():
    return layer_of(tagger())


@pytest.fixture
def arguments():
    return tagger_arguments(T, N)


def call(layer, x, token, gain, **keywords):
    return layer(x, token, given={"gain": gain}, **keywords)


def step(layer, x, token, gain, **keywords):
    return with_gradients(call(layer, x, token, gain, **keywords), [x, gain, layer.parameters()])


def test_weights_have_the_cells_names_and_initialisers():
    first, second = cellc.nn.Recurrent(tagger()), cellc.nn.Recurrent(tagger())
    torch.manual_seed(0)
    again = cellc.nn.Recurrent(tagger())

    assert {k: v.shape for k, v in first.state_dict().items()} == tagger().weight_shapes
    assert 0.3 < first.rnn.weight_ih.abs().max() <= 5**-0.5
    assert_close(again.state_dict(), first.state_dict())
    assert not torch.equal(first.h0, second.h0)


def test_freeze_takes_a_copy_of_the_present_weights(layer, arguments):
    frozen, (outputs, state) = layer.freeze(), call(layer, *arguments)
    layer.h0.data.zero_()

    expected, expected_state = frozen.reference(*arguments[:2], given={"gain": arguments[2]})

    np.testing.assert_allclose(outputs.y.detach(), expected.y)
    np.testing.assert_allclose(outputs.summary.detach(), expected.summary)
    np.testing.assert_allclose(state["rnn.h"].detach(), expected_state["rnn.h"])


def fused_step(layer):
    for parameter in layer.parameters():
        parameter.grad = torch.ones_like(parameter)
    torch.optim.Adam(layer.parameters(), lr=0.1, fused=True).step()


@pytest.mark.parametrize(
    "write",
    [
        fused_step,
        lambda layer: layer.rnn.weight_hh.data.mul_(2),
        lambda layer: layer.rnn.weight_hh.detach().numpy().fill(0.3),
        lambda layer: setattr(layer.mix, "data", torch.randn(2, 5, dtype=torch.float64).T),
    ],
)
def test_written_weights_are_used(layer, arguments, write):
    before = call(layer, *arguments)[0].y
    write(layer)
    after = call(layer, *arguments)[0].y

    expected = layer.freeze().reference(*arguments[:2], given={"gain": arguments[2]})[0].y
    np.testing.assert_allclose(after.detach(), expected)
    assert not torch.allclose(after, before)


def test_two_modules_of_one_cell_interleave(arguments):
    layers = [layer_of(tagger()) for _ in range(4)]
    expected = [step(layer, *arguments) for layer in layers]

    results = [call(layer, *arguments) for layer in layers]
    for layer, result, wanted in zip(layers, results, expected, strict=True):
        assert_close(with_gradients(result, [arguments[::2], layer.parameters()]), wanted)
    with ThreadPoolExecutor(4) as pool:
        assert_close([*pool.map(lambda each: step(each, *arguments), layers * 20)], expected * 20)


def test_backward_twice(layer, arguments):
    loss = call(layer, *arguments)[0].y.sum()
    loss.backward(retain_graph=True)
    once = layer.mix.grad.clone()
    loss.backward()

    assert_close(layer.mix.grad, 2 * once)
    with pytest.raises(RuntimeError, match="second time"):
        loss.backward()


def test_a_write_between_the_passes_is_refused_but_one_to_the_output_is_not(layer, arguments):
    expected = torch.autograd.grad(call(layer, *arguments)[0].y.relu().sum(), layer.mix)
    assert_close(
        torch.autograd.grad(call(layer, *arguments)[0].y.relu_().sum(), layer.mix), expected
    )

    loss = call(layer, *arguments)[0].y.sum()
    layer.mix.detach().mul_(2)
    with pytest.raises(RuntimeError, match="inplace"):
        loss.backward()


def test_frozen_weights(layer, arguments):
    x, token, gain = arguments
    (expected,) = torch.autograd.grad(call(layer, *arguments)[0].y.sum(), x)

    call(layer.requires_grad_(False), x, token, gain.detach())[0].y.sum().backward()

    assert_close(x.grad, expected)
    assert all(parameter.grad is None for parameter in layer.parameters())


@pytest.mark.parametrize("use_reentrant", [False, True])
def test_activation_checkpointing(layer, arguments, use_reentrant):
    (expected,) = torch.autograd.grad(call(layer, *arguments)[0].y.sum(), layer.mix)
    y = checkpoint(lambda *a: call(layer, *a)[0].y, *arguments, use_reentrant=use_reentrant)
    y.sum().backward()
    assert_close(layer.mix.grad, expected)


def test_saved_tensors_may_come_back_with_other_strides(layer, arguments):
    expected = step(layer, *arguments)
    spread = torch.autograd.graph.saved_tensors_hooks(
        lambda tensor: torch.stack([tensor.detach()] * 2, -1), lambda pair: pair[..., 0]
    )
    with spread:
        assert_close(step(layer, *arguments), expected)


def test_a_gradient_penalty_is_an_error_rather_than_zero(layer, arguments):
    loss = call(layer, *arguments)[0].y.sum()
    (gradient,) = torch.autograd.grad(loss, arguments[0], create_graph=True)
    with pytest.raises(NotImplementedError, match="gradient of a gradient"):
        (loss + gradient.square().sum()).backward()


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_tangent_is_an_error_rather_than_lost(layer, arguments):
    x, token, gain = (argument.detach() for argument in arguments)
    with forward_ad.dual_level(), pytest.raises(NotImplementedError, match="jvp"):
        call(layer.requires_grad_(False), forward_ad.make_dual(x, x), token, gain)


def test_functional_gradients(layer, arguments):
    x, token, gain = arguments

    def loss(weights, x, gain):
        results = torch.func.functional_call(layer, weights, (x, token), {"given": {"gain": gain}})
        return results[0].y.sum()

    sources = dict(layer.named_parameters()), x, gain
    expected = torch.autograd.grad(loss(*sources), flat(sources))
    assert_close(flat(torch.func.grad(loss, (0, 1, 2))(*sources)), expected)


def test_gradients_of_each_sample(layer, arguments):
    def loss(x, token, gain):
        return call(layer, x, token, gain)[0].y.sum()

    (expected,) = torch.autograd.grad(loss(*arguments), arguments[0])
    each = torch.vmap(torch.func.grad(loss), in_dims=(1, 1, 0), out_dims=1)
    total = torch.func.grad(lambda *a: torch.vmap(loss, in_dims=(1, 1, 0))(*a).sum())

    assert_close(each(*arguments), expected)
    assert_close(total(*arguments), expected)


def saved_and_loaded(module):
    torch.save(module, file := io.BytesIO())
    return torch.load(io.BytesIO(file.getvalue()), weights_only=False)


@pytest.mark.parametrize(
    "duplicate", [copy.deepcopy, lambda m: pickle.loads(pickle.dumps(m)), saved_and_loaded]
)
def test_copies_are_independent(layer, arguments, duplicate):
    expected = step(layer, *arguments)
    twin = duplicate(layer)
    layer.rnn.weight_hh.data.zero_()
    assert_close(step(twin, *arguments), expected)


def test_each_row_is_as_if_alone_and_padding_is_never_read(layer, arguments):
    x, token, gain = arguments
    lengths, sources = [4, 1, 0], [x, gain, *layer.parameters()]
    is_padding = torch.arange(T)[:, None] >= torch.tensor(lengths)
    alone = [call(layer, x[:n, k], token[:n, k], gain[k]) for k, n in enumerate(lengths)]
    expected = torch.autograd.grad(sum(result.sum() for result in flat(alone)), sources)

    dirty = x.masked_fill(is_padding[..., None], torch.nan), token.masked_fill(is_padding, 99)
    results = flat(call(layer, *dirty, gain, lengths=lengths))
    seeds = [torch.ones_like(result) for result in results]
    seeds[0][is_padding] = torch.nan

    assert_close(torch.autograd.grad(results, sources, seeds), expected)
    assert not results[0][is_padding].any()


@pytest.mark.parametrize(("steps", "batch"), [(0, 2), (4, 0), (0, 0)])
def test_empty_calls(layer, steps, batch):
    start = torch.randn(batch, 5, dtype=torch.float64, requires_grad=True)
    outputs, state = call(layer, *tagger_arguments(steps, batch), state={"s": start})
    state["s"].sum().backward()

    assert outputs.y.shape == (steps, batch, 5)
    assert_close(start.grad, torch.ones_like(start))
    assert not any(parameter.grad.any() for parameter in layer.parameters())


def test_awkward_arguments_give_the_results_of_clean_ones(layer, arguments):
    x, token, gain = arguments
    shared = gain[0].detach().requires_grad_()
    clean = call(layer, x, token, shared.repeat(N, 1), lengths=torch.tensor([6, 2, 3]))
    expected = with_gradients(clean, [x, shared])

    strided = x.permute(2, 1, 0).contiguous().permute(2, 1, 0)
    lengths = torch.tensor([6, 0, 2, 0, 3])[::2]
    for tokens in token.int(), token.tolist(), token.numpy().astype(">i2"):
        results = call(layer, strided, tokens, shared, lengths=lengths)
        assert_close(with_gradients(results, [x, shared]), expected)


@pytest.mark.parametrize("layout", ["NTC", "NCT"])
def test_layouts(layer, arguments, layout):
    x, token, gain = arguments
    other, order = layer_of(tagger(), layout=layout), ["TNC".index(letter) for letter in layout]
    other.load_state_dict(layer.state_dict())

    y = call(other, x.permute(order), token.T, gain)[0].y

    expected = call(layer, *arguments)[0].y.permute(order)
    assert_close(with_gradients(y, [x]), with_gradients(expected, [x]))
    assert_close(call(other, x.permute(order)[0], token[:, 0], gain[0])[0].y, expected[0])


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"lengths": [T + 1, 1, 1]}, ValueError, "a length of 7"),
        ({"lengths": [-1, 1, 1]}, ValueError, "a length of -1"),
        ({"lengths": [1, 1]}, ValueError, "lengths has shape"),
        ({"lengths": [1.5, 1, 1]}, TypeError, "must hold integers"),
        ({"resets": torch.zeros(N, T, dtype=torch.bool)}, ValueError, "resets has shape"),
        ({"token": torch.full((T, N), 7)}, ValueError, "outside its table"),
        ({"token": torch.zeros(T, N)}, TypeError, "token must hold integers"),
        ({"x": torch.zeros(T, N, 4)}, ValueError, r"x has shape \(6, 3, 4\)"),
        ({"x": torch.zeros(3)}, ValueError, "expected 3 axes"),
        ({"gain": None}, ValueError, "gain is missing"),
        ({"state": {"s": torch.zeros(N + 1, 5)}}, ValueError, "state s has shape"),
        ({"state": {"rnn.g": torch.zeros(N, 5)}}, ValueError, "rnn.h"),
        ({"state": (torch.zeros(N, 5),)}, TypeError, "must be a dict"),
        ({"state": {"s": torch.zeros(N, 5, device="meta")}}, RuntimeError, "is on meta"),
        ({"steps": T + 1}, ValueError, "steps is 7"),
    ],
)
def test_bad_arguments(layer, arguments, change, error, message):
    call(layer, *arguments)  # a repeated call takes a shorter way
    with pytest.raises(error, match=message):
        call(layer, **dict(zip(("x", "token", "gain"), arguments, strict=True)) | change)


def test_a_weight_of_another_shape_is_refused(layer, arguments):
    call(layer, *arguments)
    layer.mix.data = torch.zeros(2, 2, dtype=torch.float64)
    with pytest.raises(ValueError, match="the weight mix has shape"):
        call(layer, *arguments)


def test_a_cell_without_inputs():
    text = "cell Decay() {\n param rate = 0.5\n state v = 1\n v' = rate * v\n output y = v'\n}"
    layer = cellc.nn.Recurrent(cellc.loads(text).Decay())

    y, _ = layer(steps=3)
    y[-1].backward()

    assert y.tolist() == [0.5, 0.25, 0.125]
    assert layer.rate.grad == 3 * 0.5**2
    assert layer(steps=1, state={"v": [2.0, 4.0]})[0].tolist() == [[1, 2]]
    with pytest.raises(TypeError, match="pass steps="):
        layer()


def test_a_packed_sequence_is_refused_with_what_to_pass():
    packed = torch.nn.utils.rnn.pack_sequence([torch.ones(3, 2), torch.ones(1, 2)])
    with pytest.raises(TypeError, match="padded sequences and lengths="):
        cellc.nn.Recurrent(cellc.std.GRU(2, 3))(packed)


def test_negated_views_are_read_with_their_sign(layer, arguments):
    x, token, gain = arguments

    def negated(tensor):
        return torch.complex(tensor, -tensor).conj().imag

    y, seed = call(layer, x, token, gain)[0].y, torch.randn(T, N, 5, dtype=torch.float64)
    other = call(layer, negated(x), token, gain)[0].y

    assert negated(x).is_neg()
    assert_close(other, y)
    assert_close(torch.autograd.grad(other, x, negated(seed)), torch.autograd.grad(y, x, seed))


def test_a_negated_view_whose_last_stride_is_one():
    layer, x = cellc.nn.Recurrent(cellc.std.RNN(1, 3)), torch.randn(T, N)
    negated = torch.complex(x, -x).conj().imag.unsqueeze(-1)

    assert negated.is_neg() and negated.stride(-1) == 1
    assert_close(layer(negated)[0], layer(x.unsqueeze(-1))[0])


def test_a_gradient_of_zeros_that_has_no_memory(layer, arguments):
    call(layer, *arguments)[0].y.sgn().sum().backward()
    assert not layer.mix.grad.any()


def test_a_weight_whose_memory_was_freed_is_refused(layer, arguments):
    call(layer, *arguments)
    layer.mix.untyped_storage().resize_(0)
    with pytest.raises(ValueError, match="no memory"):
        call(layer, *arguments)


def test_a_weight_changed_between_the_passes_is_checked_again(layer, arguments):
    loss = call(layer, *arguments)[0].y.sum()
    layer.mix.data = torch.zeros(2, 2, dtype=torch.float64)
    with pytest.raises(ValueError, match="the weight mix has shape"):
        loss.backward()


def test_a_computed_weight_is_computed_once_a_call(layer, arguments):
    counted, calls = torch.nn.Identity(), []
    torch.nn.utils.parametrize.register_parametrization(layer, "mix", counted)
    counted.register_forward_hook(lambda *_: calls.append(None))
    for steps in T, T, T + 1:
        call(layer, *tagger_arguments(steps, N))
    assert len(calls) == 3


def test_a_repeated_call_follows_what_has_changed():
    ours, theirs = cellc.nn.LSTM(3, 20), torch.nn.LSTM(3, 20)
    theirs.load_state_dict(ours.state_dict())
    x = torch.randn(4, 4, 3)
    changes = [
        lambda module: None,
        lambda module: setattr(module, "batch_first", True),
        lambda module: module.weight_hh_l0.requires_grad_(False),
        lambda module: module.double(),
        lambda module: module.requires_grad_().float(),
    ]
    for change in changes:
        found = []
        for module in ours, theirs, ours:
            change(module)
            sources = [p for p in module.parameters() if p.requires_grad]
            found.append(with_gradients(module(x.to(module.weight_ih_l0.dtype)), sources))
        assert_close(found[::2], [found[1]] * 2, atol=1e-5, rtol=1e-5)
