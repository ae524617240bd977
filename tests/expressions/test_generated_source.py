"""Generated OpenCL C against OpenMM, for numbers and for a CPU's vectors. Each test compiles once."""

import numpy as np
import openmm
import pyopencl as cl
import pytest
from random_expressions import FORMS, openmm_values, random_expression

from nbocl.expressions.derivatives import derivative
from nbocl.expressions.graph import variable
from nbocl.expressions.parser import parse
from nbocl.expressions.source import TableBuffer, statements
from nbocl.expressions.tabulated import Tabulated
from nbocl.opencl import features, sources
from nbocl.opencl.devices import choose_device

POINTS = 32


def on_device(roots, points, real):
    device = choose_device(None)
    if real == "float16" and device.kernels != "cpu":
        pytest.skip("only the CPU's kernels use vectors")
    width, tables = (16 if real == "float16" else 1), TableBuffer("tables")
    count = len(points) // width
    block = statements(
        {f"out[{n * count} + item]": root for n, root in enumerate(roots)},
        {variable(name): f"in[{n * count} + item]" for n, name in enumerate("xyz")},
        real,
        tables,
    )
    body = f"""kernel void values(global const {real} *in, global const float *tables, global {real} *out)
        {{ int item = get_global_id(0); {block} }}"""
    header = f"#define KERNELS_{device.kernels.upper()} 1\n#define LANES {features.lanes(device)}\n"
    program = cl.Program(device.context, f"{header}{sources.expand('functions.h', {})}\n{body}").build(["-w"])
    out = np.zeros((len(roots), len(points)), np.float32)
    arrays = [np.array(points.T, np.float32, order="C"), np.append(tables.numbers(), np.float32(0)), out]
    buffers = [cl.Buffer(device.context, cl.mem_flags.COPY_HOST_PTR, hostbuf=array) for array in arrays]
    queue = cl.CommandQueue(device.context)
    cl.Kernel(program, "values")(queue, (count,), (1,), *buffers)
    cl.enqueue_copy(queue, out, buffers[2])
    return out


@pytest.mark.parametrize("real", ["float", "float16"])
def test_every_function_and_random_expressions_have_openmms_values(real):
    random = np.random.default_rng(2)
    points = random.uniform(-1.5, 1.5, (POINTS, 3)).astype(np.float32).astype(float)
    grid = random.normal(size=(5, 4))
    texts = [form.format(*"xyz") for form in dict.fromkeys(FORMS)]
    texts += ["x^floor(3*y)", "spline(x, y)", "steps(2+x, 1.5+y)"]
    texts += [random_expression(random, 2) for _ in range(8)]
    ours = {"spline": Tabulated(grid, [(-1, 1), (-2, 1)]), "steps": Tabulated(grid)}
    roots = [parse(text, "xyz", ours) for text in texts]
    computed = on_device([node for root in roots for node in (root, derivative(root, "x"))], points, real)
    for text, pair in zip(texts, computed.reshape(-1, 2, POINTS), strict=True):
        theirs = {
            "spline": openmm.Continuous2DFunction(5, 4, grid.ravel("F"), -1, 1, -2, 1),
            "steps": openmm.Discrete2DFunction(5, 4, grid.ravel("F")),
        }
        expected = openmm_values(text, points, theirs).T[:2]
        # A few dozen operations in single precision.
        np.testing.assert_allclose(pair, expected, 3e-6, 3e-6 * np.abs(expected).max(), err_msg=text)


def test_the_vector_functions_hold_over_their_whole_range():
    ends = [
        [-200, 0, 0],
        [200, np.inf, 2],
        [np.nan, np.nan, 1],
        [-np.inf, -1, 0.5],
        [np.inf, 1, 3],
        [0, -2, 3],
    ]
    inner = np.column_stack([np.linspace(-87, 88, 1018), np.geomspace(1e-37, 1e38, 1018), np.zeros(1018)])
    points = np.vstack([ends, inner]).astype(np.float32).astype(float)
    computed = on_device([parse(text, "xyz") for text in ("exp(x)", "log(y)", "y^z")], points, "float16")
    x, y, z = points.T
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(computed, np.float32([np.exp(x), np.log(y), y**z]), rtol=3e-7)
