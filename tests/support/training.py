"""What the tests of gradients share. Cells are shared too, as each costs seconds to build."""

import functools

import torch
from torch.func import functional_call

import cellc
import cellc.nn

# Every kind of argument and of result, and states that callers cannot see.
TAGGER = """
cell Tagger(H = 5) {
    input x[3], token: int
    given gain[2]
    param h0[H] = normal(0, 1), mix[H, 2]
    state s[H] = h0 + mix @ gain
    use table = Embedding(7, 4)
    use rnn = GRU(7, H)

    s' = tanh(0.5 * s + rnn(concat(x + delay(x, 2), table(token))) * gain[0])
    output y = s'
    output summary = last(s' * s')
}
"""


@functools.cache
def tagger():
    return cellc.loads(TAGGER).Tagger()


def tagger_arguments(steps, batch):
    """x, token and gain."""
    x = torch.randn(steps, batch, 3, dtype=torch.float64, requires_grad=True)
    gain = torch.randn(batch, 2, dtype=torch.float64, requires_grad=True)
    return x, torch.randint(7, (steps, batch)), gain


def layer_of(cell, **options):
    """In float64, with weights of which none is zero or constant."""
    layer = cellc.nn.Recurrent(cell, dtype=torch.float64, **options)
    for parameter in layer.parameters():
        torch.nn.init.normal_(parameter, std=0.4)
    return layer


def flat(tree):
    if isinstance(tree, torch.Tensor):
        return [tree]
    parts = tree.values() if isinstance(tree, dict) else tree
    return [tensor for part in parts if part is not None for tensor in flat(part)]


def with_gradients(results, sources):
    """The results, then the gradients of a sum that weighs each element differently."""
    reals = [result for result in flat(results) if result.requires_grad]
    seeds = [torch.arange(r.numel()).add(k).cos().view(r.shape).to(r) for k, r in enumerate(reals)]
    sources = [source for source in flat(sources) if source.requires_grad]
    return [*flat(results), *torch.autograd.grad(reals, sources, seeds, materialize_grads=True)]


def gradcheck(layer, inputs, state=None, given=None, **keywords):
    """Checks every gradient against finite differences, with the same noise in every call."""
    groups = [dict(layer.named_parameters()), dict(enumerate(inputs)), state or {}, given or {}]
    values = [torch.as_tensor(value).detach() for group in groups for value in group.values()]

    def call(*tensors):
        remaining = iter(tensors)
        weights, inputs, state, given = ({k: next(remaining) for k in group} for group in groups)
        with torch.random.fork_rng([]):
            torch.default_generator.manual_seed(0)
            options = {"state": state, "given": given, **keywords}
            results = functional_call(layer, weights, tuple(inputs.values()), options)
        return tuple(result for result in flat(results) if result.is_floating_point())

    leaves = [value.requires_grad_(value.is_floating_point()) for value in values]
    assert torch.autograd.gradcheck(call, leaves, atol=1e-7, rtol=1e-5, fast_mode=True)
