import jax
import numpy as np
import pytest

from cdcgen_jax.models import winograd


def plain(x, kernel):
    layout = ("NHWC", "HWIO", "NHWC")
    return jax.lax.conv_general_dilated(x, kernel, (1, 1), "SAME", None, None, layout, precision="highest")


@pytest.mark.parametrize("grid", [(1, 3), (2, 2), (4, 4), (5, 1), (7, 9), (8, 8)])
def test_values_and_gradients_are_those_of_a_plain_convolution(grid):
    rng = np.random.default_rng(0)
    shapes = (2, *grid, 3), (3, 3, 3, 5), (2, *grid, 5)
    x, kernel, cotangent = (rng.standard_normal(shape, np.float32) for shape in shapes)

    def results(convolve):
        y, pull_back = jax.vjp(convolve, x, kernel)
        return y, *pull_back(cotangent)

    for ours, expected in zip(*jax.jit(lambda: (results(winograd.convolve), results(plain)))(), strict=True):
        np.testing.assert_allclose(ours, expected, atol=1e-5 * np.abs(expected).max())
