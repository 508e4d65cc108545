"""The registered operators, under opcheck, torch.compile and torch.export."""

import pytest
import torch
from support.training import layer_of, tagger, tagger_arguments, with_gradients
from torch._dynamo.testing import CompileCounterWithBackend
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode

import cellc.nn


@pytest.fixture(autouse=True)
def fresh_compiler():
    torch.compiler.reset()


class Recording(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls = {}

    def __torch_dispatch__(self, operator, types, arguments=(), keywords=None):
        if operator.namespace == "cellc":
            self.calls[operator] = arguments
        return operator(*arguments, **(keywords or {}))


class Tagging(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = layer_of(tagger())

    def forward(self, x, token, gain, lengths):
        outputs, state = self.layer(x, token, given={"gain": gain}, lengths=lengths)
        return outputs.y, outputs.summary, state["s"]


def tagging_arguments(steps, batch):
    return *tagger_arguments(steps, batch), torch.randint(steps + 1, (batch,))


def test_opcheck():
    model, arguments = Tagging(), tagging_arguments(4, 3)
    with Recording() as recording:
        model(*arguments)[0].sum().backward()
    forward, backward = torch.ops.cellc.forward.default, torch.ops.cellc.backward.default

    torch.library.opcheck(forward, recording.calls[forward])
    detached = torch.utils._pytree.tree_map_only(
        torch.Tensor, torch.Tensor.detach, recording.calls[backward]
    )
    torch.library.opcheck(backward, detached)
    torch.library.opcheck(torch.ops.cellc.pad, (arguments[0], [2, 1, 0, -1], "reflect", 0))
    torch.library.opcheck(torch.ops.cellc.pad_adjoint, (arguments[0], [1, 0], "circular"))


@pytest.mark.parametrize(
    ("make", "arguments"),
    [
        (Tagging, tagging_arguments),
        (lambda: cellc.nn.LSTM(3, 20), lambda t, n: [torch.randn(t, n, 3, requires_grad=True)]),
        (lambda: cellc.nn.LSTMCell(3, 20), lambda _, n: [torch.randn(n, 3, requires_grad=True)]),
    ],
    ids=["Recurrent", "LSTM", "LSTMCell"],
)
def test_one_small_graph_serves_every_size(make, arguments):
    model, counter = make(), CompileCounterWithBackend("aot_eager")
    compiled = torch.compile(model, backend=counter, fullgraph=True, dynamic=True)
    for steps, batch in (7, 4), (50, 2), (2, 9):
        values = arguments(steps, batch)
        sources = [*values, *model.parameters()]
        assert_close(
            with_gradients(compiled(*values), sources), with_gradients(model(*values), sources)
        )
    assert counter.frame_count == 1
    assert counter.op_count < 25


def test_a_graph_exported_without_gradients_still_gives_them():
    model, arguments = Tagging(), tagging_arguments(4, 3)
    with torch.no_grad():
        exported = torch.export.export(model, arguments).module()
    assert_close(
        with_gradients(exported(*arguments), arguments),
        with_gradients(model(*arguments), arguments),
    )


def test_shapes_on_the_meta_device():
    y, (h, _) = cellc.nn.LSTM(3, 20, device="meta")(torch.empty(7, 2, 3, device="meta"))
    assert (y.shape, h.shape, y.device.type) == ((7, 2, 20), (1, 2, 20), "meta")
