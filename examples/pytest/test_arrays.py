import dpnp
import numpy


def test_a_gpu_is_chosen() -> None:
    assert dpnp.zeros(1).sycl_device.is_gpu


def test_a_product_matches_numpy() -> None:
    host = numpy.random.default_rng(1).random((64, 64), dtype=numpy.float32)
    device = dpnp.asarray(host, device="gpu")
    numpy.testing.assert_allclose((device @ dpnp.sin(device)).asnumpy(), host @ numpy.sin(host), rtol=1e-4)
