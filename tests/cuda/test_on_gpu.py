"""What only a real GPU can show. `make gpu-check` also runs the `small` tests under a sanitizer."""

import copy
import subprocess
import sys

import pytest
import torch
from support.cells import make_cell
from support.gpu_cases import AWKWARD_CELLS, Case, assert_agree
from support.random_cells import random_cell
from torch.nn.utils.rnn import pack_padded_sequence

import cellc.nn
from cellc.benchmarks.equations import EQUATIONS, library_cell
from cellc.nn.devices import make_runner

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
GPU = torch.device("cuda", 0)
LENGTHS = [5, 0, 3, 4, 1]


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def check(graph, batch=5, real=torch.float32, **options):
    case = Case.of(graph, 5, batch, (LENGTHS * batch)[:batch], **options)
    assert_agree(case.results(case.passes(make_runner, real, GPU)), case.expected(), real)


def trained(module, x, **options):
    """The output and every gradient."""
    y = module(x, **options)[0]
    y = y if isinstance(y, torch.Tensor) else y.data
    return y, torch.autograd.grad(y.square().sum(), [*module.parameters()])


def assert_close(found, expected):
    torch.testing.assert_close(found, expected, rtol=1e-3, atol=1e-4, check_device=False)


@pytest.mark.parametrize("size", [20, 100, 256])
@pytest.mark.parametrize("name", EQUATIONS)
def test_library_cell(name, size):
    # Float32 could put a neuron on the other side of its threshold.
    real = torch.float64 if name == "LIF" else torch.float32
    check(library_cell(name, 7, size).training_graph, real=real)


@pytest.mark.parametrize(
    ("name", "size"), [("LSTM", 256), ("GRU", 40), ("LayerNormLSTM", 128), ("MLSTM", 32)]
)
def test_small_cell(name, size):
    check(library_cell(name, 7, size).training_graph)


@pytest.mark.parametrize("name", AWKWARD_CELLS)
def test_small_awkward_cell(name):
    check(make_cell(*AWKWARD_CELLS[name]).graph, real=torch.float64)


@pytest.mark.parametrize("mode", ["constant", "reflect", "replicate", "circular"])
def test_small_pad(mode):
    x = torch.randn(2, 3, 9, 11, device=GPU, requires_grad=True)
    ours, theirs = (
        f.pad(x, (3, -1, 2, 4), mode) for f in (cellc.nn.functional, torch.nn.functional)
    )
    assert torch.equal(ours, theirs)
    seed = torch.randn_like(theirs)
    assert_close(*(torch.autograd.grad(y, x, seed) for y in (ours, theirs)))


@pytest.mark.parametrize("seed", range(16))
def test_random_cell(seed):
    check(random_cell(seed).training_graph, real=torch.float64, with_resets=True, seed=seed)


@pytest.mark.parametrize("size", [64, 256, 600])
def test_several_rows_for_each_block(size):
    check(cellc.std.LSTM(I=7, H=size).graph, batch=301)


@pytest.mark.parametrize("name", ["LSTM", "GRU", "RNN"])
def test_packed_stack_against_pytorch_on_the_cpu(name):
    theirs = getattr(torch.nn, name)(9, 100, num_layers=3, bidirectional=True)
    ours = cellc.nn.accelerate(copy.deepcopy(theirs)).to(GPU)
    assert isinstance(ours, getattr(cellc.nn, name))
    x = pack_padded_sequence(torch.randn(6, 3, 9), [2, 6, 1], enforce_sorted=False)
    assert_close(trained(ours, x.to(GPU)), trained(theirs, x))


def test_a_batch_of_65536():
    theirs, x = torch.nn.GRU(2, 5), torch.randn(3, 65536, 2)
    ours = cellc.nn.accelerate(copy.deepcopy(theirs)).to(GPU)
    assert_close(ours(x.to(GPU)), theirs(x))


def test_more_than_2_to_the_31_elements():
    if torch.cuda.mem_get_info(GPU)[0] < 24 << 30:
        pytest.skip("needs 24 GiB")
    layer, x = cellc.nn.RNN(1, 64).to(GPU), torch.randn(513, 65536, 1, device=GPU)
    with torch.no_grad():
        assert_close(layer(x)[0][:, -2:], layer(x[:, -2:])[0])
        padded = cellc.nn.functional.pad(x, (0, 63), "replicate")
    assert torch.equal(padded[-1], x[-1].expand(-1, 64))


def test_a_state_on_another_device_is_refused():
    with pytest.raises(RuntimeError, match="is on cpu"):
        cellc.nn.GRU(2, 5).to(GPU)(torch.randn(3, 1, 2, device=GPU), torch.zeros(1, 1, 5))


def test_the_current_stream_is_used_and_never_waited_for():
    layer, x = cellc.nn.LSTM(8, 128).to(GPU), torch.randn(50, 4, 8, device=GPU)
    expected, late, stream = trained(layer, x), torch.zeros_like(x), torch.cuda.Stream(GPU)
    with torch.cuda.stream(stream):
        torch.cuda.synchronize()
        trained(layer, late)  # so that this stream has its memory and its cuBLAS workspace
        torch.cuda._sleep(2_000_000_000)  # cycles
        late.copy_(x)
        found = trained(layer, late)
        assert not stream.query()
    torch.cuda.synchronize()
    torch.testing.assert_close(found, expected, rtol=0, atol=0)


def test_a_graph_replays_with_new_inputs_weights_and_lengths():
    layer = cellc.nn.Recurrent(cellc.std.LayerNormLSTM(I=8, H=128), device=GPU)
    x, lengths = torch.randn(5, 5, 8, device=GPU), torch.full((5,), 5, device=GPU)
    graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream(GPU)
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        trained(layer, x, lengths=lengths)
    with torch.cuda.graph(graph, stream=stream):
        found = trained(layer, x, lengths=lengths)
    x.normal_()
    lengths.copy_(torch.tensor(LENGTHS))
    layer.weight_hh.data.mul_(-0.5)
    graph.replay()
    assert_close(found, trained(layer, x, lengths=lengths))


def test_a_token_outside_its_table_is_an_error():
    """In another process, as a failed assertion leaves the GPU unusable in this one."""
    script = (
        "import torch, cellc.nn\n"
        "layer = cellc.nn.Recurrent(cellc.std.Embedding(V=4, E=3)).cuda()\n"
        "print(layer(torch.tensor([1, 4], device='cuda'))[0].sum().item())"
    )
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.returncode
    assert "an index is outside its table" in result.stdout + result.stderr
