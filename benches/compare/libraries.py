"""Times calls of dpnp, of which oneMKL serves the first four. Each line of output has a name, the least seconds and a checksum."""
import os
import sys
import time

import dpnp
import numpy

REPEATS = 3


def uniform(*shape):
    return numpy.random.default_rng(1).uniform(-1, 1, shape)


# A function of dpnp, and what makes its inputs.
WORKLOADS = {
    "gemv": (dpnp.matmul, lambda: [uniform(4096, 4096), uniform(4096)]),
    "solve": (dpnp.linalg.solve, lambda: [uniform(512, 512), uniform(512)]),
    "fft": (dpnp.fft.fft, lambda: [uniform(2 << 20).view(complex)]),
    "gemm": (dpnp.matmul, lambda: [uniform(512, 512), uniform(512, 512)]),
    "exp": (dpnp.exp, lambda: [uniform(1 << 21)]),
    "sum": (lambda array: dpnp.sum(array, axis=1), lambda: [uniform(1024, 2048)]),
    "cumsum": (dpnp.cumsum, lambda: [uniform(1 << 21)]),
    "sort": (dpnp.sort, lambda: [uniform(1 << 17)]),
}


def seconds_and_result(function, inputs):
    start = time.perf_counter()
    result = function(*inputs)
    result.sycl_queue.wait()
    return time.perf_counter() - start, result


# oneMKL prints a warning on standard output.
results = os.fdopen(os.dup(1), "w")
os.dup2(2, 1)
for name in sys.argv[1:]:
    function, make_inputs = WORKLOADS[name]
    inputs = [dpnp.asarray(array) for array in make_inputs()]
    # The first call builds the kernels.
    _, result = seconds_and_result(function, inputs)
    seconds = min(seconds_and_result(function, inputs)[0] for _ in range(REPEATS))
    values = abs(dpnp.asnumpy(result)).ravel()
    # The weights make it depend on the order.
    print(name, seconds, (values * numpy.linspace(1, 2, values.size)).sum(), file=results, flush=True)
