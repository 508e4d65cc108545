"""Products of every form, with weights and inputs for which a narrow precision is exact."""

import numpy as np

import cellc

PRODUCTS = cellc.loads("""
cell Products {
    input x[37], heads[3, 10], image[5, 9]
    given setting[6]
    state h[37]
    param dense[107, 37], recurrent[9, 37], by_head[3, 21, 10], kernel[12, 5, 3], once[17, 6]

    h' = x
    output a = dense @ x
    output b = recurrent @ h
    output c = matvec(by_head, heads)
    output d = sum(kernel[:, :, None, :] * windows(image, 3, 2), axis = [1, 3])
    output e = once @ setting
}
""").Products()


def exact_weights(precision):
    """Weights, and what the precision makes of them. Outputs differ in size by up to 2^80."""
    generator, given, stored = np.random.default_rng(0), {}, {}
    for name, shape in PRODUCTS.weight_shapes.items():
        depth = 15 if name == "kernel" else shape[-1]
        size = (np.prod(shape) // depth, depth)
        if precision == "int8":
            rounded = generator.integers(-127, 128, size).astype(float)
            values = rounded + generator.uniform(-0.4, 0.4, size) * (abs(rounded) < 127)
            values[:, 0] = rounded[:, 0] = 127
            values[1] = rounded[1] = 127  # the sums that would saturate
        else:
            values = generator.uniform(-1, 1, size) * 2.0 ** generator.integers(-26, 0, size)
            values[:, 0] = 0.75
            values = values.astype(np.float32)
            rounded = values.astype(np.float16).astype(float)
        scales = 2.0 ** generator.integers(-40, 1 + 40 * (precision == "int8"), (size[0], 1))
        scales[2] = 0
        given[name], stored[name] = ((w * scales).reshape(shape) for w in (values, rounded))
    return given, stored


def exact_inputs(steps, batch):
    """Each row is one size times -1, 0 or 1. The first sequence is all 1, and the second all 0."""
    generator = np.random.default_rng(1)

    def rows(leading, shape):
        signs = generator.integers(-1, 2, (*leading, batch, *shape))
        signs[(slice(None),) * len(leading) + (slice(0, 1),)] = 1
        signs[(slice(None),) * len(leading) + (slice(1, 2),)] = 0
        sizes = 10 ** generator.uniform(-3, 3, (*leading, batch) + (1,) * len(shape))
        return (signs * sizes).astype(np.float32)

    inputs = [rows([steps], shape) for shape in ([37], [3, 10], [5, 9])]
    keywords = {"given": {"setting": rows([], [6])}, "state": {"h": rows([], [37])}}
    return inputs, keywords | {"lengths": np.full(batch, steps)}


def assert_exact(outputs, stored, inputs, keywords):
    """To float32's rounding, relative to the sizes of each sum's terms."""

    def products(weights, size):
        x, heads, image = (size(array.astype(float)) for array in inputs)
        h = np.concatenate([size(keywords["state"]["h"])[None], x[:-1]])
        patches = np.lib.stride_tricks.sliding_window_view(image, 3, -1)[..., ::2, :]
        w = {name: size(weight) for name, weight in weights.items()}
        return [
            x @ w["dense"].T,
            h @ w["recurrent"].T,
            np.einsum("hok,tnhk->tnho", w["by_head"], heads),
            np.einsum("oik,tnilk->tnol", w["kernel"], patches),
            size(keywords["given"]["setting"]) @ w["once"].T,
        ]

    for found, expected, size in zip(
        outputs, products(stored, np.positive), products(stored, np.abs), strict=False
    ):
        assert np.all(abs(found - expected) <= 2e-6 * size)
