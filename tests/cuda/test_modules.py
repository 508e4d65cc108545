"""`cellc.nn` and its launch code, on the emulated GPU."""

import pytest
import torch
from support.cells import make_cell
from support.emulated_gpu import STREAM, PoisonedRunner, emulated_gpu
from support.gpu_cases import CPU, Case, assert_agree
from torch.nn.utils.rnn import pack_padded_sequence

import cellc.nn
from cellc.codegen.program import forward_program
from cellc.nn import devices
from cellc.nn.cuda import gpus
from cellc.nn.cuda.driver import CudaError
from cellc.nn.cuda.runner import CudaRunner
from cellc.runtime import checkpoints


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize("is_packed", [False, True])
def test_lstm_trains_as_pytorchs_does_on_the_current_stream(is_packed):
    options = {"num_layers": 2, "bidirectional": True, "batch_first": True}
    theirs = torch.nn.LSTM(3, 11, **options)
    x = torch.randn(3, 4, 6).permute(1, 2, 0).requires_grad_()  # no axis is where it would be

    def results(module):
        packed = pack_padded_sequence(x, [2, 6, 1, 5], batch_first=True, enforce_sorted=False)
        y, (h, c) = module(packed if is_packed else x)
        y = y.data if is_packed else y
        loss = y.square().sum() + h.sum() + c.sin().sum()
        return y, h, c, torch.autograd.grad(loss, [x, *module.parameters()])

    with emulated_gpu() as gpu:
        ours = cellc.nn.LSTM(3, 11, **options)
        ours.load_state_dict(theirs.state_dict())
        torch.testing.assert_close(results(ours), results(theirs), atol=1e-5, rtol=1e-5)
        assert gpu.stream == STREAM


def test_a_negated_view_is_read_with_its_sign():
    x = torch.randn(4, 2, 3, dtype=torch.complex64).conj().imag
    with emulated_gpu(), torch.no_grad():
        layer = cellc.nn.GRU(3, 11)
        torch.testing.assert_close(layer(x), layer(x.resolve_neg()))


def test_autocast_leaves_the_products_in_float32():
    case = Case.of(cellc.std.SLSTM(I=5, H=20).training_graph, 3, 2)
    with emulated_gpu(), torch.autocast("cpu"):
        results = case.results(case.passes(PoisonedRunner, torch.float32))
    assert_agree(results, case.expected(), torch.float32)


def test_checkpointed_training(monkeypatch):
    cell = cellc.std.MLSTM(I=2, H=16, heads=1)
    x, lengths = torch.randn(37, 2, 2, dtype=torch.float64), torch.tensor([37, 20])

    def gradients():
        with emulated_gpu() as gpu:
            torch.manual_seed(0)
            layer = cellc.nn.Recurrent(cell, dtype=torch.float64)
            y, _ = layer(x, lengths=lengths)
            return torch.autograd.grad(y.sum(), [*layer.parameters()]), gpu.launches

    whole, few = gradients()
    monkeypatch.setattr(checkpoints, "LARGEST_WHOLE_TAPE", 0)
    monkeypatch.setattr(checkpoints, "SEGMENT_TAPE", 0)
    monkeypatch.setattr(checkpoints, "SHORTEST_SEGMENT", 16)
    in_segments, many = gradients()
    torch.testing.assert_close(in_segments, whole)
    assert many > 2 * few


@pytest.mark.parametrize(
    ("token", "length", "message"),
    [
        (4, 2, "outside its table"),
        (-1, 2, "outside its table"),
        (0, 3, "length"),
        (0, -1, "length"),
    ],
)
def test_bad_values_fail_on_the_device(token, length, message):
    cell = make_cell("input token: int", "param table[4, 3]", "output y = table[token]")
    with emulated_gpu(), pytest.raises(CudaError, match=f"cuLaunchKernel failed: .*{message}"):
        cellc.nn.Recurrent(cell)(torch.tensor([[1], [token]]), lengths=[length])


def test_a_gpu_without_room_for_a_cluster_gets_a_smaller_one():
    case = Case.of(cellc.std.RNN(I=2, H=40).graph, 3, 2)
    with emulated_gpu(threads=32, held_bytes=16) as gpu:
        gpu.largest_cluster = 2
        passes = case.passes(PoisonedRunner, with_gradient=False)
        assert_agree(case.results(passes), case.expected(with_gradient=False), torch.float64)
    launches = [k for sweep in passes.runners[0].loaded.schedule.passes for k in sweep.launches]
    assert [launch.cluster for launch in launches if hasattr(launch, "cluster")] == [2]


def test_a_refusal_names_the_call():
    program = forward_program(cellc.std.RNN(I=2, H=8).graph)
    with emulated_gpu() as gpu, pytest.raises(CudaError, match=r"cuFuncSetAttribute .*\(1\)"):
        gpu.attributes[97] = 0
        _ = CudaRunner(program, "TNC", torch.float32, CPU).loaded


@pytest.mark.skipif(torch.cuda.is_available(), reason="this machine has a driver")
def test_cuda_tensors_get_the_cuda_runner_which_needs_a_driver(monkeypatch):
    def missing(name):
        raise OSError(name)

    monkeypatch.setattr(gpus.ffi, "dlopen", missing)
    program = forward_program(cellc.std.RNN(I=2, H=8).graph)
    runner = devices.make_runner(program, "TNC", torch.float32, torch.device("cuda", 0))
    with pytest.raises(CudaError, match="needs NVIDIA's driver"):
        _ = runner.loaded
