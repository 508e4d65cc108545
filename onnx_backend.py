"""cellc as an ONNX back end: `prepare(model).run(inputs)`."""

from .runtime.extras import naming_extras

with naming_extras():
    from .interop.onnx_backend import (
        Backend,
        is_compatible,
        prepare,
        run_model,
        run_node,
        supports_device,
    )

__all__ = ["Backend", "is_compatible", "prepare", "run_model", "run_node", "supports_device"]
