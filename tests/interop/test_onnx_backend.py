"""The onnx package's own node cases."""

import importlib
import subprocess
import sys

import numpy as np
import pytest
from onnx import helper
from onnx.backend.test.case import node as node_cases
from support.onnx_models import assert_close, interpreted_backend, model_of, normal

import cellc

COMPILED = ("test_lstm_with_peepholes", "test_gru_batchwise", "test_scan9_multi_state")


def cases_of(*modules):
    """Importing a module of cases registers them; importing all of them takes ten seconds."""
    known = len(node_cases._NodeTestCases)
    for module in modules:
        importlib.import_module(f"{node_cases.__name__}.{module}")
    cases = node_cases._NodeTestCases[known:]
    return [
        case
        for case in cases
        if case.model.opset_import[0].version >= 9 and "expanded" not in case.name
    ]


CASES = cases_of("rnn", "gru", "lstm", "pad", "scan", "gemm")


def test_each_operator_has_cases():
    operators = {case.model.graph.node[0].op_type for case in CASES}
    assert operators == {"RNN", "GRU", "LSTM", "Pad", "Scan", "Gemm"}
    assert set(COMPILED) <= {case.name for case in CASES}


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_node_case(case):
    run = cellc.onnx_backend.run_model if case.name in COMPILED else interpreted_backend
    for inputs, expected in case.data_sets:
        outputs = run(case.model, inputs)
        assert_close(outputs, expected)
        assert [v.dtype for v in outputs] == [v.dtype for v in expected]


def test_run_node_pads_integers_exactly():
    node = helper.make_node("Pad", ["x", "pads", "value"], ["y"])
    inputs = [np.array([1, 2]), np.array([1, -1]), np.array(2**53 + 1)]
    assert cellc.onnx_backend.run_node(node, inputs)["y"].tolist() == [2**53 + 1, 1]


def test_a_prepared_model_follows_new_settings_and_refuses_wrong_inputs():
    text = "test (float[N] x, int64[2] pads) => (float[M] y) { y = Pad(x, pads) }"
    prepared = cellc.onnx_backend.prepare(model_of(text))
    for pads in ([1, 0], [0, 1]):
        assert_close(prepared.run([normal(3), np.array(pads)]), [np.pad(normal(3), pads)])
    with pytest.raises(ValueError, match=r"takes \['x', 'pads'\]"):
        prepared.run({"x": normal(3)})
    assert not cellc.onnx_backend.supports_device("CUDA")


def test_importing_cellc_loads_no_importer():
    code = "import cellc, sys; assert not {'onnx', 'cellc.interop'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
