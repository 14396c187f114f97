"""One table of tests that every bijector passes, with perturbed parameters."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from cdcgen_jax.config import FlowConfig
from cdcgen_jax.models import bijectors, coupling
from cdcgen_jax.models.flow import Flow, log_density

SMALL = FlowConfig(width=8, couplings=3, dense_width=8, dense_couplings=2)


def perturbed_flow(shape, config=SMALL):
    rng, flow = np.random.default_rng(0), Flow(shape, config)
    return flow.bijector(jax.tree.map(lambda x: x + rng.normal(0, 0.05, x.shape).astype("f"), flow.init(rng)))


def sine_coupling(channels):
    weights = np.random.default_rng(1).normal(0, 0.5, (channels // 2, channels)).astype("f")
    return coupling.coupling(lambda half: jnp.sin(half @ weights), channels)


CASES = {
    "logit": ((4, 4, 1), bijectors.Logit),
    "zoom": ((8, 6, 3), lambda: bijectors.Zoom(jnp.array([0.3, -0.2]), jnp.array([-1.0, 0.0, 1.0]))),
    "coupling": ((2, 2, 4), lambda: sine_coupling(4)),
    "reordered": ((2, 2, 8), lambda: bijectors.reordered(sine_coupling(8), (1, 2, 0, 3))),
    "squeezed": ((4, 8, 1), lambda: bijectors.squeezed(sine_coupling(16), 4)),
    "flattened": ((2, 3, 2), lambda: bijectors.flattened(sine_coupling(12), (2, 3, 2))),
    "staggered": ((4, 4, 3), lambda: bijectors.staggered(bijectors.squeezed(sine_coupling(12), 2))),
    "factor_out": ((2, 2, 8), lambda: coupling.factor_out(sine_coupling(4), 8)),
    "grey flow": ((8, 8, 1), lambda: perturbed_flow((8, 8, 1))),
    "colour flow, not square": ((8, 12, 3), lambda: perturbed_flow((8, 12, 3))),
    "flow of two scales": ((24, 16, 1), lambda: perturbed_flow((24, 16, 1))),
}


@pytest.fixture(params=CASES, scope="module")
def case(request):
    shape, make = CASES[request.param]
    rng = np.random.default_rng(2)
    images = rng.choice([0, 0, 255, 1, 40, 128, 200, 254], (3, *shape)).astype(np.uint8)
    return make(), bijectors.dequantise(images, rng.uniform(0.05, 0.95, images.shape).astype("f"))


def test_log_det_is_that_of_the_jacobian(case):
    bijector, x = case
    jacobian = np.asarray(jax.jit(jax.jacfwd(bijector.forward))(x[0]), np.float64).reshape(x[0].size, -1)
    log_det = jax.jit(bijector.forward_log_det_jacobian)(x[0])
    assert not np.allclose(jacobian, np.eye(len(jacobian)), atol=0.01)
    assert log_det == pytest.approx(np.linalg.slogdet(jacobian)[1], rel=1e-4, abs=1e-3)


def test_inverse_is_exact_and_no_result_depends_on_the_batch(case):
    bijector, x = case
    forward = jax.jit(bijector.forward_and_log_det)
    y, log_det = forward(x)
    back, inverse_log_det = jax.jit(bijector.inverse_and_log_det)(y)
    np.testing.assert_allclose(back, x, atol=1e-4)
    np.testing.assert_allclose(inverse_log_det, -log_det, rtol=1e-4, atol=1e-3)
    np.testing.assert_allclose(forward(np.stack([x[0], x[0] * 0, x[0] * 0 + 1]))[0][0], y[0], atol=1e-5)


def test_logit_inverts_far_outside_the_pixel_range():
    y = jnp.array([-1e3, -30.0, 30.0, 1e3]).reshape(2, 2, 1)
    np.testing.assert_allclose(bijectors.Logit().forward(bijectors.Logit().inverse(y)), y, rtol=1e-5)


def test_every_byte_survives_dequantisation():
    levels = np.arange(256, dtype=np.uint8)
    for noise in (0.0, 0.5, 0.999):
        np.testing.assert_array_equal(bijectors.quantise(bijectors.dequantise(levels, noise)), levels)


def test_zoom_magnifies_by_its_amount():
    def blob(width):
        t = np.arange(32) - 15.5
        return np.exp(-(t[:, None] ** 2 + t**2) / (2 * width**2))[..., None].astype("f")

    zoomed = bijectors.Zoom(jnp.full(2, np.log(1.25)), jnp.zeros(1)).forward(blob(2.4))
    np.testing.assert_allclose(zoomed, blob(3.0), atol=0.01)


def test_scales_halve_the_grid_until_it_is_small():
    assert Flow((64, 32, 3), SMALL).scales() == [(16, 8, 48), (8, 4, 96), (4, 2, 192)]


def test_log_density_adds_the_standard_normal():
    latents = np.random.default_rng(0).normal(size=(2, 2, 3, 1)).astype("f")
    expected = jax.scipy.stats.norm.logpdf(latents).sum((1, 2, 3)) + np.array([1.0, -2.0])
    np.testing.assert_allclose(log_density(latents, jnp.array([1.0, -2.0])), expected, rtol=1e-6)


def test_a_flow_at_full_size_inverts_blank_saturated_and_noisy_images():
    flow = perturbed_flow((128, 128, 1), FlowConfig(width=4, couplings=1, dense_width=4, dense_couplings=1))
    noise = np.random.default_rng(0).integers(256, size=(128, 128, 1))
    x = bijectors.dequantise(np.stack([noise * 0, noise * 0 + 255, noise]))
    np.testing.assert_allclose(jax.jit(lambda x: flow.inverse(flow.forward(x)))(x), x, atol=0.5 / 256)
