"""A forward and a backward pass, to the gradients of the input and of every weight."""

from functools import partial

import torch

from .cases import (
    Case,
    Shape,
    Target,
    arranged,
    as_tnc,
    draw_weights,
    fresh_shapes,
    initial_state,
    normal,
)
from .contest import Runner, contest
from .equations import CUSTOM, EQUATIONS, Jax
from .inference import BUILT_IN, OUTLIERS
from .layers import our_layer
from .peers import first_layer, import_jax, jax_namespaces, loaded, tensors, torch_namespace

TRAINING = [
    Shape("LSTM", 1, 16, 1024, 1, quick=True),
    Shape("LSTM", 128, 128, 128, 1),
    Shape("LSTM", 1, 32, 256, 32),
    Shape("LSTM", 40, 100, 64, 13),
    Shape("LSTM", 128, 128, 64, 32, quick=True),
    Shape("LSTM", 256, 256, 32, 64),
    Shape("GRU", 1, 20, 1024, 1),
    Shape("GRU", 100, 200, 64, 3),
    Shape("GRU", 128, 128, 64, 32, quick=True),
    *(
        Shape(name, 64, 64, 64, batch, quick=(name, batch) == ("LayerNormLSTM", 32))
        for name in CUSTOM
        # In training its masks are random, so no two implementations can be compared.
        if name != "Zoneout"
        for batch in (1, 32)
    ),
]


def _torch_runner(forward, parameters, x, dy, layout="TNC"):
    x, dy = (
        torch.tensor(arranged(x, layout), requires_grad=True),
        torch.tensor(arranged(dy, layout)),
    )
    leaves = {name.removesuffix("_l0"): leaf for name, leaf in parameters.items()} | {"x": x}

    def call():
        for leaf in leaves.values():
            leaf.grad = None
        y = forward(x)[0]
        y.backward(dy)
        return y

    def arrays(y):
        sequences = {"y": as_tnc(y.detach(), layout), "x": as_tnc(x.grad, layout)}
        return {name: leaf.grad for name, leaf in leaves.items()} | sequences

    return Runner(call, arrays)


def _module_runner(module, x, dy, layout="TNC"):
    return _torch_runner(module, dict(module.named_parameters()), x, dy, layout)


def _loop_runners(name, weights, x, state, dy, compiled):
    namespace, state = torch_namespace(compiled), tensors(state)
    weights = {key: weight.requires_grad_() for key, weight in tensors(weights).items()}
    forward = partial(EQUATIONS[name], namespace, weights, state=state)
    return [_torch_runner(forward, weights, x, dy)]


def _jax_runners(name, weights, x, state, dy, options):
    jax = import_jax()
    arguments = jax.device_put((weights, x, dict(state), dy))

    def runner(namespace):
        @jax.jit
        def passes(weights, x, state, dy):
            y, pull = jax.vjp(lambda w, x: EQUATIONS[name](namespace, w, x, state)[0], weights, x)
            of_weights, of_x = pull(dy)
            return {"y": y, "x": of_x, **of_weights}

        return Runner(lambda: jax.block_until_ready(passes(*arguments)), dict)

    namespaces = jax_namespaces(options)
    # Recomputing can halve the time of a cell with a matrix state.
    if not options.quick or any(value.ndim > 2 for value in state.values()):
        namespaces.append(Jax(recompute=True))
    return [runner(namespace) for namespace in namespaces]


def measure(shape, options, layout="TNC"):
    cell, x, dy = shape.cell(), shape.input(), normal(shape.T * shape.N, shape.H)
    dy = dy.reshape(shape.T, shape.N, shape.H)
    weights = draw_weights(cell)
    state = initial_state(cell, weights, shape)
    ours = _module_runner(our_layer(shape, cell, weights, layout), x, dy, layout)
    if shape.name in BUILT_IN:
        theirs = loaded(getattr(torch.nn, shape.name)(shape.I, shape.H), first_layer(weights))
        peers = {"torch": lambda: [_module_runner(theirs, x, dy)]}
    else:
        loop = partial(_loop_runners, shape.name, weights, x, state, dy)
        peers = {"torch": partial(loop, False), "torch.compile": partial(loop, True)}
    peers["jax"] = partial(_jax_runners, shape.name, weights, x, state, dy, options)
    flops = 3 * shape.flops(weights)
    return contest(ours, peers, options, flops, OUTLIERS.get(shape.name, 0))


def _target(shape):
    if shape.name == "LSTM" and shape.N > 1:
        return Target("training, batched LSTM", 1.25)
    return Target("training" if shape.name in BUILT_IN else "training, custom", 2.5)


def cases(options):
    sizes = range(1, 129), range(8, 201, 4), range(32, 129), range(1, 33)
    fresh = fresh_shapes(options, [*BUILT_IN, "LayerNormLSTM", "SLSTM"], *sizes)
    return [
        Case(str(shape), partial(measure, shape, options), _target(shape), shape.quick)
        for shape in TRAINING + fresh
    ]
