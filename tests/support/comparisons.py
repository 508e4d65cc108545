"""Holds a module's results to others', to the interpreter's and to finite differences."""

import numpy as np
from support.random_cells import in_layout, random_arguments

TOLERANCES = {"float32": 5e-5, "float64": 1e-10}


def arrays_of(result):
    """The outputs and states of a call, by name."""
    outputs, state = result
    return dict(enumerate(outputs if isinstance(outputs, tuple | list) else [outputs])) | state


def assert_same_results(result, expected, tolerance=0.0):
    found, wanted = arrays_of(result), arrays_of(expected)
    assert found.keys() == wanted.keys()
    for name, array in wanted.items():
        assert found[name].shape == array.shape, name
        np.testing.assert_allclose(
            1.0 * found[name], 1.0 * array, rtol=tolerance, atol=tolerance, err_msg=str(name)
        )


def random_call(cell, seed, steps, batch, layout="TNC", resets=False):
    """Inputs, and keywords with a state, givens, uneven lengths and perhaps resets."""
    generator = np.random.default_rng(seed)
    inputs, given, state = random_arguments(cell, seed, steps, batch, layout)
    lengths = generator.integers(0, steps + 1, batch)
    lengths[batch // 2 :][:1] = steps
    keywords = {"given": given, "state": state, "lengths": lengths}
    if resets:
        keywords["resets"] = in_layout(generator.random((steps, batch)) < 0.25, layout)
    return inputs, keywords


def assert_follows_interpreter(module, seed, extents=((6, 1), (5, 3), (7, 29)), resets=False):
    """On plain calls, and on calls with every option."""
    tolerance = TOLERANCES[module.dtype.name]
    for steps, batch in extents:
        inputs, keywords = random_call(module.cell, seed, steps, batch, module.layout, resets)
        for options in ({"given": keywords["given"]}, keywords):
            expected = module.reference(*inputs, **options)
            assert_same_results(module(*inputs, **options), expected, tolerance)


def assert_gradients_follow_differences(module, seed, steps=5, batch=27, resets=False):
    """Each gradient of a float64 module, along one random direction."""
    generator, cell, step = np.random.default_rng(seed), module.cell, 1e-7
    inputs, keywords = random_call(cell, seed, steps, batch, module.layout, resets)
    *result, pull = module.vjp(*inputs, **keywords)
    assert_same_results(result, module.reference(*inputs, **keywords), TOLERANCES["float64"])
    arrays = arrays_of(result)
    seeds = {k: generator.normal(size=v.shape) for k, v in arrays.items() if v.dtype == float}
    dy = [seeds.get(k) for k in range(len(cell.graph.outputs))]
    dstate = {name: seeds.get(name) for name in result[1]}
    gradients = pull(dy if len(dy) > 1 else dy[0], dstate)._asdict()
    gradients["inputs"] = {k: g for k, g in enumerate(gradients["inputs"]) if g is not None}
    point = keywords | {"weights": dict(module.weights), "inputs": dict(enumerate(inputs))}

    def terms_of_loss(group, name, change):
        moved = point | {group: point[group] | {name: point[group][name] + change}}
        weights, values = moved.pop("weights"), moved.pop("inputs").values()
        changed = module
        if group == "weights":
            changed = cell.compile(weights, layout=module.layout, dtype="float64")
        found = arrays_of(changed(*values, **moved))
        return np.concatenate([(found[k] * weight).ravel() for k, weight in seeds.items()])

    for group, named in gradients.items():
        for name, gradient in named.items():
            direction = generator.normal(size=gradient.shape)
            above, below = (terms_of_loss(group, name, s * direction) for s in (step, -step))
            slope = (above - below).sum() / (2 * step)
            np.testing.assert_allclose(
                (gradient * direction).sum(), slope, rtol=1e-5, atol=1e-5, err_msg=f"{group} {name}"
            )
