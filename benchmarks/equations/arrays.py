"""The few array operations that the equations need, for PyTorch and for JAX."""

import torch


class Torch:
    """PyTorch, with time as a Python loop whose step may go through `torch.compile`."""

    sigmoid, tanh, relu, exp = torch.sigmoid, torch.tanh, torch.relu, torch.exp
    sqrt, rsqrt, sin, cos = torch.sqrt, torch.rsqrt, torch.sin, torch.cos
    maximum, einsum, concat = torch.maximum, staticmethod(torch.einsum), torch.cat
    linear = torch.nn.functional.linear
    softplus = torch.nn.functional.softplus
    log_sigmoid = torch.nn.functional.logsigmoid
    silu = staticmethod(torch.nn.functional.silu)
    constant = staticmethod(torch.Tensor.detach)

    def __init__(self, compiled=False):
        def apply(step, carry, inputs):
            return step(carry, *inputs)

        self.apply = torch.compile(apply, dynamic=False) if compiled else apply

    def scan(self, step, carry, *sequences):
        outputs = []
        # Iterating unbinds once; indexing would cost a whole-sequence gradient at every step.
        for inputs in zip(*sequences, strict=True):
            carry, output = self.apply(step, carry, inputs)
            outputs.append(output)
        return carry, torch.stack(outputs)

    @staticmethod
    def chunks(v, count):
        return v.chunk(count, -1)

    @staticmethod
    def layer_norm(v, gain, bias, eps):
        return torch.nn.functional.layer_norm(v, v.shape[-1:], gain, bias, eps)

    @staticmethod
    def row_times_matrix(row, matrix):
        return (row[..., None, :] @ matrix)[..., 0, :]

    @staticmethod
    def spike(v, slope):
        return _Spike.apply(v, slope)


class _Spike(torch.autograd.Function):
    @staticmethod
    def forward(context, v, slope):
        context.save_for_backward(v)
        context.slope = slope
        return (v > 0).to(v.dtype)

    @staticmethod
    def backward(context, gradient):
        (v,) = context.saved_tensors
        return gradient / (1 + context.slope * v.abs()) ** 2, None


class Jax:
    """JAX, with time as `lax.scan`. Only making one imports JAX.

    With `recompute`, a gradient saves only each step's state and works out the rest again.
    """

    def __init__(self, unroll=1, recompute=False):
        import jax
        import jax.numpy as jnp

        self.jax, self.unroll, self.recompute = jax, unroll, recompute
        self.tanh, self.exp, self.sqrt, self.rsqrt = jnp.tanh, jnp.exp, jnp.sqrt, jax.lax.rsqrt
        self.sin, self.cos, self.maximum, self.einsum = jnp.sin, jnp.cos, jnp.maximum, jnp.einsum
        self.sigmoid, self.relu, self.silu = jax.nn.sigmoid, jax.nn.relu, jax.nn.silu
        self.softplus, self.log_sigmoid = jax.nn.softplus, jax.nn.log_sigmoid
        self.concat, self.constant = jnp.concatenate, jax.lax.stop_gradient

    def scan(self, step, carry, *sequences):
        if self.recompute:
            step = self.jax.checkpoint(step, prevent_cse=False)
        return self.jax.lax.scan(
            lambda carry, inputs: step(carry, *inputs), carry, sequences, unroll=self.unroll
        )

    def chunks(self, v, count):
        return self.jax.numpy.split(v, count, -1)

    @staticmethod
    def linear(v, weight, bias=None):
        return v @ weight.T if bias is None else v @ weight.T + bias

    def layer_norm(self, v, gain, bias, eps):
        centred = v - v.mean(-1, keepdims=True)
        scaled = centred * self.rsqrt((centred**2).mean(-1, keepdims=True) + eps) * gain
        return scaled if bias is None else scaled + bias

    def row_times_matrix(self, row, matrix):
        return self.einsum("...k,...kv->...v", row, matrix)

    def spike(self, v, slope):
        @self.jax.custom_jvp
        def fire(v):
            return (v > 0).astype(v.dtype)

        fire.defjvps(lambda tangent, _, v: tangent / (1 + slope * abs(v)) ** 2)
        return fire(v)
