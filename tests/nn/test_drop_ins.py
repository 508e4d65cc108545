"""The modules that stand in for `torch.nn`'s, against those."""

import copy

import pytest
import torch
from support.training import flat, with_gradients
from torch.nn.utils.parametrizations import weight_norm
from torch.nn.utils.rnn import pack_padded_sequence
from torch.testing import assert_close

import cellc
import cellc.nn

I, H, T, N = 3, 20, 6, 4
LAYERS = [
    ("LSTM", {}),
    ("LSTM", {"num_layers": 2, "proj_size": 5, "batch_first": True}),
    ("GRU", {"bias": False, "bidirectional": True}),
    ("RNN", {"num_layers": 3, "bidirectional": True, "nonlinearity": "relu"}),
]
CELLS = [("LSTMCell", {}), ("GRUCell", {"bias": False}), ("RNNCell", {"nonlinearity": "relu"})]

pytestmark = pytest.mark.filterwarnings("ignore:LSTM with projections")


def both(name="LSTM", **options):
    """From one seed, they draw the same weights."""
    modules = []
    for package in cellc.nn, torch.nn:
        torch.manual_seed(0)
        modules.append(getattr(package, name)(I, H, **options))
    return modules


def random(*shape):
    return torch.randn(*shape, requires_grad=True)


def random_like(state):
    return tuple(map(random_like, state)) if isinstance(state, tuple) else random(*state.shape)


def assert_same(modules, call, *sources):
    ours, theirs = (with_gradients(call(m), [sources, m.parameters()]) for m in modules)
    assert_close(ours, theirs, atol=2e-5, rtol=1e-5)


@pytest.mark.parametrize(("name", "options"), LAYERS + CELLS, ids=str)
def test_state_dicts_and_reprs_are_torchs(name, options):
    ours, theirs = both(name, **options)
    assert list(ours.state_dict()) == list(theirs.state_dict())
    assert_close(ours.state_dict(), theirs.state_dict())
    assert repr(ours) == repr(theirs)


@pytest.mark.parametrize(("name", "options"), LAYERS, ids=str)
@pytest.mark.parametrize("shape", [(T, N, I), (T, I)], ids=str)
def test_layers(name, options, shape):
    modules, x = both(name, **options), random(*shape)
    hx = random_like(modules[1](x)[1])
    assert_same(modules, lambda module: module(x), x)
    assert_same(modules, lambda module: module(x, hx), x, hx)


@pytest.mark.parametrize(("name", "options"), LAYERS, ids=str)
@pytest.mark.parametrize("lengths", [[6, 3, 3, 1], [2, 5, 1, 3]], ids=str)
def test_packed_sequences(name, options, lengths):
    modules, x = both(name, **options), random(T, N, I)

    def packed():
        return pack_padded_sequence(x, lengths, enforce_sorted=lengths[0] == T)

    hx = random_like(modules[1](packed())[1])
    assert_same(modules, lambda module: module(packed(), hx), x, hx)


@pytest.mark.parametrize(("name", "options"), CELLS, ids=str)
@pytest.mark.parametrize("shape", [(T, N, I), (T, I)], ids=str)
def test_cells_in_a_loop(name, options, shape):
    def loop(cell):
        states = [None]
        for row in x:
            states.append(cell(row, states[-1]))
        return states

    x = random(*shape)
    assert_same(both(name, **options), loop, x)


def test_short_calls_read_larger_weights_in_place():
    ours, theirs = cellc.nn.LSTMCell(19, 37), torch.nn.LSTMCell(19, 37)
    x = random(5, 19)
    for _ in range(2):
        for mine, other in zip(ours.parameters(), theirs.parameters(), strict=True):
            mine.data.copy_(other.data.neg_())
        assert_same([ours, theirs], lambda cell: cell(x, cell(x)), x)


def test_larger_weights_are_packed_for_either_pass_or_both():
    ours, theirs = cellc.nn.LSTM(19, 37), torch.nn.LSTM(19, 37)
    theirs.load_state_dict(ours.state_dict())
    for steps in 3, 25, 50:
        x = random(steps, 1, 19)
        assert_same([ours, theirs], lambda module, x=x: module(x), x)


def test_dropout_acts_in_training_alone_and_can_be_changed():
    modules, x = both("LSTM", **LAYERS[1][1], dropout=0.5), random(N, T, I)
    assert_same([module.eval() for module in modules], lambda module: module(x), x)
    for module in modules:
        module.train().dropout = 1.0
    with torch.no_grad():
        assert_close(modules[0](x), modules[1](x))


def test_weights_that_a_wrapper_computes():
    x = random(T, N, I)
    assert_same([weight_norm(module, "weight_hh_l0") for module in both()], lambda m: m(x), x)


def test_autocast_computes_in_the_weights_type():
    ours, theirs = both()
    x = random(T, N, I).bfloat16()
    with torch.autocast("cpu", torch.bfloat16):
        results = with_gradients(ours(x), ours.parameters())
    assert_close(results, with_gradients(theirs(x.float()), theirs.parameters()))


def test_narrow_weights_give_narrow_results():
    ours, theirs = (module.bfloat16() for module in both())
    x = random(T, N, I).bfloat16()
    y = ours(x)[0]
    y.sum().backward()

    assert y.dtype == ours.weight_hh_l0.grad.dtype == torch.bfloat16
    assert_close(y, theirs.float()(x.float())[0].bfloat16())


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("LSTM", [torch.zeros(T, N, I + 1)]),
        ("LSTM", [torch.zeros(1, T, N, I)]),
        ("LSTM", [torch.zeros(T, N, I).double()]),
        ("LSTM", [torch.zeros(T, N, I), (torch.zeros(1, N + 1, H),) * 2]),
        ("LSTM", [torch.zeros(T, I), (torch.zeros(1, 1, H),) * 2]),
        ("GRU", [torch.zeros(T, N, I), torch.zeros(N, H)]),
        ("GRU", [pack_padded_sequence(torch.zeros(2, 2, I), [2, 1]), torch.zeros(1, 3, H)]),
        ("LSTMCell", [torch.zeros(T, N, I)]),
        ("LSTMCell", [torch.zeros(N, I), (torch.zeros(N, H),) * 3]),
        ("GRUCell", [torch.zeros(N, I), torch.zeros(N + 1, H)]),
    ],
)
def test_what_torch_refuses_is_refused_alike(name, arguments):
    ours, theirs = both(name)
    with pytest.raises((ValueError, RuntimeError)) as refusal:
        theirs(*arguments)
    with pytest.raises(refusal.type):
        ours(*arguments)


@pytest.mark.parametrize(
    ("name", "options"), [("GRU", {"proj_size": 2}), ("RNN", {"nonlinearity": "gelu"})]
)
def test_bad_options(name, options):
    with pytest.raises(ValueError, match=next(iter(options))):
        getattr(cellc.nn, name)(I, H, **options)


def test_accelerate_shares_parameters_and_keeps_ties_hooks_and_subclasses():
    class Custom(torch.nn.GRU):
        pass

    lstm, calls = torch.nn.LSTM(I, H), []
    inner = torch.nn.ModuleList([lstm, torch.nn.LSTMCell(I, H), Custom(I, H)])
    model = torch.nn.ModuleDict({"first": lstm, "inner": inner}).eval()
    lstm.register_forward_hook(lambda module, *_: calls.append(type(module)))
    parameters, x = list(model.parameters()), random(T, N, I)

    assert cellc.nn.accelerate(model) is model

    assert [type(module) for module in inner] == [cellc.nn.LSTM, cellc.nn.LSTMCell, Custom]
    assert model["first"] is inner[0]
    assert not inner[0].training
    assert all(a is b for a, b in zip(model.parameters(), parameters, strict=True))
    assert_same([model["first"], lstm], lambda module: module(x), x)
    assert calls == [cellc.nn.LSTM, torch.nn.LSTM]
    assert_close(copy.deepcopy(cellc.nn.accelerate(lstm))(x), lstm(x))


GATED = """
cell Gated(I, H) {
    input x[I]
    state h[H]
    param weight_ih[2*H, I], weight_hh[2*H, H], gain[H] = 2
    z, n = split(weight_ih @ x + weight_hh @ h, 2)
    h' = h + sigmoid(z) * (gain * tanh(n) - h)
    output y = h'
}
"""


def test_a_users_own_cell_module():
    cell = cellc.loads(GATED).Gated(I, H)
    module = cellc.nn.RNNCellBase(I, H, bias=False, num_chunks=2, cell=cell)
    x, h = random(N, I), random(N, H)

    z, n = (x @ module.weight_ih.T + h @ module.weight_hh.T).chunk(2, 1)
    expected = h + z.sigmoid() * (module.gain * n.tanh() - h)

    sources = flat([x, h, module.parameters()])
    assert_close(with_gradients(module(x, h), sources), with_gradients(expected, sources))
    module.reset_parameters()
    assert module.gain.tolist() == [2] * H
    assert issubclass(cellc.nn.LSTMCell, cellc.nn.RNNCellBase)
    with pytest.raises(ValueError, match="shape of weight_ih"):
        cellc.nn.RNNCellBase(I, H, bias=False, num_chunks=3, cell=cell)
