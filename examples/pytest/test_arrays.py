"""Run these with `pytest --zemock aurora --zemock-check`."""

import dpctl
import dpnp
import numpy
import pytest

GPUS = dpctl.get_devices(device_type="gpu")


def test_a_gpu_is_chosen() -> None:
    assert dpnp.zeros(1).sycl_device.is_gpu


@pytest.mark.parametrize("gpu", GPUS, ids=lambda gpu: gpu.filter_string)
def test_a_product_matches_numpy(gpu: dpctl.SyclDevice) -> None:
    host = numpy.random.default_rng(1).random((64, 64), dtype=numpy.float32)
    array = dpnp.asarray(host, device=gpu)
    numpy.testing.assert_allclose((array @ dpnp.sin(array)).asnumpy(), host @ numpy.sin(host), rtol=1e-4)


def test_a_sum_is_shared_among_all_gpus() -> None:
    parts = numpy.array_split(numpy.arange(120_000), len(GPUS))
    sums = [dpnp.asarray(part, device=gpu).sum() for part, gpu in zip(parts, GPUS)]
    assert sum(int(it) for it in sums) == 120_000 * 119_999 // 2


@pytest.mark.zemock("arc-a770")
def test_the_default_type_suits_the_card() -> None:
    """An Arc A770 has no double precision."""
    array = dpnp.ones(4)
    assert array.dtype == (dpnp.float64 if array.sycl_device.has_aspect_fp64 else dpnp.float32)
