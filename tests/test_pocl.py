"""What saves PoCL's wheel time does so, and changes no result."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pyopencl as cl
import pyopencl.array
import pytest
from platformdirs import user_cache_path

from nbocl.opencl import choose_device, pocl

pytestmark = pytest.mark.skipif(not pocl.is_wheel(choose_device()), reason="needs PoCL's wheel")

SOURCE = """
#define TEAM_KERNEL kernel
TEAM_KERNEL void overloads(global float *x, global int *n)
{
    float value = x[get_global_id(0)];
    x[get_global_id(0)] = clamp(value, 0.25f, 0.75f) + exp((float2)(0, value)).y;
    atomic_add(n, clamp((int)get_global_id(0), 1, 2));
}
"""


@pytest.fixture(scope="module")
def results():
    queue = cl.CommandQueue(choose_device().context)
    source = pocl.with_own_header(pocl.with_kernels_out_of_line(SOURCE))
    program = cl.Program(queue.context, source).build([pocl.SKIP_HEADER])
    x, n = (cl.array.to_device(queue, each) for each in (np.float32([0, 0.5, 1, 2]), np.int32([0])))
    program.overloads(queue, (4,), (1,), x.data, n.data)
    return x.get(), n.get()


def test_built_in_functions_keep_their_overloads(results):
    x, n = results
    np.testing.assert_allclose(x, np.exp([0, 0.5, 1, 2]) + np.array([0.25, 0.5, 0.75, 0.75]), rtol=1e-6)
    assert n == 1 + 1 + 2 + 2


def test_the_whole_header_is_skipped():
    with pytest.raises(cl.Error, match="_cl_exp"):
        source = "kernel void undeclared(global float *x) { *x = exp(*x); }"
        cl.Program(choose_device().context, source).build([pocl.SKIP_HEADER])


@pytest.mark.skipif(not shutil.which("objdump"), reason="needs objdump on the PATH")
def test_a_kernel_is_assembled_once_and_the_call_that_sees_to_that_is_gone(results):
    cache = Path(os.environ.get("POCL_CACHE_DIR") or user_cache_path() / "pocl")
    library = max(cache.rglob("overloads.so"), key=os.path.getmtime)
    code = subprocess.check_output(["objdump", "--disassemble", library], text=True)
    assert len(re.findall(r"(?:call|jmp).*<_pocl_kernel_overloads(?:@plt)?>", code)) == 2
    assert "like_setjmp" not in code
