import jax
import numpy as np
import pytest

from cdcgen_jax.models import convolutions


def plain(x, kernel, strides):
    layout = ("NHWC", "HWIO", "NHWC")
    return jax.lax.conv_general_dilated(x, kernel, strides, "SAME", None, None, layout, precision="highest")


@pytest.mark.parametrize(
    ("method", "grid", "size", "stride"),
    [
        *((convolutions.winograd, grid, 3, 1) for grid in [(1, 3), (4, 4), (5, 1), (7, 9)]),
        (convolutions.by_patches, (8, 8), 4, 1),
        (convolutions.by_patches, (8, 12), 4, 2),
        (convolutions.by_patches, (7, 1), 3, 2),
        (convolutions.by_patches, (10, 12), 5, 3),
        (convolutions.by_patches, (12, 9), 5, 4),
    ],
)
def test_values_and_gradients_are_those_of_a_plain_convolution(method, grid, size, stride):
    rng = np.random.default_rng(0)
    shapes = (2, *grid, 3), (size, size, 3, 5), (2, *(-(-n // stride) for n in grid), 5)
    x, kernel, cotangent = (rng.standard_normal(shape, np.float32) for shape in shapes)

    def results(convolve):
        y, push_forward = jax.linearize(lambda *inputs: convolve(*inputs, (stride, stride)), x, kernel)
        return y, push_forward(x**2, kernel**2), *jax.linear_transpose(push_forward, x, kernel)(cotangent)

    for ours, expected in zip(*jax.jit(lambda: (results(method), results(plain)))(), strict=True):
        np.testing.assert_allclose(ours, expected, atol=1e-5 * np.abs(expected).max())
