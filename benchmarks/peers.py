"""PyTorch and JAX as peers: their own modules where they have one, else the equations."""

import functools

import torch

from .contest import Runner
from .equations import EQUATIONS, Jax, Torch


def tensors(arrays):
    return {name: torch.tensor(array) for name, array in arrays.items()}


def first_layer(weights):
    """A plain cell's weights under the names that a one-layer stack gives them."""
    return {f"{name}_l0": weight for name, weight in weights.items()}


def loaded(module, weights):
    module.load_state_dict(tensors(weights))
    return module


@functools.cache
def import_jax():
    import jax

    jax.config.update("jax_platforms", "cpu")
    # Handing each call to another thread only adds latency when the caller waits for it.
    jax.config.update("jax_cpu_enable_async_dispatch", False)
    return jax


def jax_namespaces(options):
    """Unrolling the scan helps some cells and harms others, so a full run tries both."""
    import_jax()
    return [Jax(unroll) for unroll in ((1,) if options.quick else (1, 4))]


def torch_namespace(compiled):
    if compiled:
        # Otherwise earlier cases use up the allowance of recompilations, and it falls to eager.
        torch.compiler.reset()
    return Torch(compiled)


def torch_module_runners(module, x, *state):
    x, state = torch.tensor(x), tuple(map(torch.tensor, state))
    if not state:
        return [Runner(lambda: module(x))]
    state = state if len(state) > 1 else state[0]
    return [Runner(lambda: module(x, state))]


def torch_loop_runners(name, weights, x, state, compiled):
    arguments = torch_namespace(compiled), tensors(weights), torch.tensor(x), tensors(state)
    return [Runner(lambda: EQUATIONS[name](*arguments))]


def jax_runners(forward, weights, inputs, options):
    """Runs `forward(namespace, weights, *inputs)`, its weights constants that XLA may fold."""
    jax = import_jax()
    weights, inputs = jax.device_put((dict(weights), inputs))

    def runner(namespace):
        compiled = jax.jit(functools.partial(forward, namespace, weights))

        def call():
            result = compiled(*inputs)
            result[0].block_until_ready()
            return result

        return Runner(call)

    return [runner(namespace) for namespace in jax_namespaces(options)]
