"""Compares a call from each of oneMKL's families of kernels with NumPy's result."""

import dpnp
import numpy


def compare(function, *inputs):
    result = function(dpnp, *map(dpnp.asarray, inputs))
    numpy.testing.assert_allclose(dpnp.asnumpy(result), function(numpy, *inputs), rtol=0, atol=1e-10)


def cholesky(xp, a):
    return xp.linalg.cholesky(a)


# Cholesky takes this as one whole block and a remainder.
SIDE = 40
matrix = numpy.random.default_rng(1).uniform(-1, 1, (SIDE, SIDE))
positive = matrix @ matrix.T + SIDE * numpy.eye(SIDE)

compare(lambda xp, a, b: a @ b, matrix, positive)
# Its rows are narrower than the documented rules for 2D blocks allow.
compare(lambda xp, a: a.T @ a, matrix[:, :7].copy())
compare(lambda xp, a, x: a @ x, matrix, positive[0])
compare(lambda xp, a, x: xp.linalg.solve(a, x), matrix, positive[0])
compare(lambda xp, x: xp.fft.fft(x), matrix[0] + 1j * matrix[1])
compare(cholesky, positive)

batch = numpy.stack([positive, 2 * positive])
compare(cholesky, batch)
compare(lambda xp, a: xp.linalg.inv(a), batch * (1 + 1j))
compare(lambda xp, a: a.mT @ a.mT, batch * (0.1 + 0.2j))
