"""Sampling and translation, from NumPy to NumPy in blocks."""

import math

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from benchmarks.peer.flow import Flow
from benchmarks.peer.layers import Weights, activated, compiled_if, linear, numbered, tensor
from cdcgen_jax.models.bijectors import LEVELS
from cdcgen_jax.models.layers import ZERO


class Encoder(nn.Module):
    """E(c, ε)."""

    def __init__(self, mixture: Weights, residual: Weights) -> None:
        super().__init__()
        self.bounds = nn.Buffer(tensor(mixture["weights"]).cumsum(-1))
        self.means, self.factors, self.scales = (
            nn.Buffer(tensor(mixture[name]).flatten(0, 1)) for name in ("means", "factors", "scales")
        )
        hidden = activated([linear(layer) for layer in numbered(residual["params"], "Dense")])
        self.residual = nn.Sequential(*hidden, linear(residual["params"][ZERO]))

    def forward(self, labels: Tensor, noise: Tensor) -> Tensor:
        (classes, components), (rank, dim) = self.bounds.shape, self.factors.shape[1:]
        (pick, along, across), bounds = noise.split([1, rank, dim], -1), self.bounds[labels]
        chosen = labels * components + (torch.special.ndtr(pick) * bounds[:, -1:] > bounds).sum(-1)
        means, factors, scales = (x.index_select(0, chosen) for x in (self.means, self.factors, self.scales))
        latents = torch.addcmul(means, across, scales) + (along[:, None] @ factors)[:, 0]
        condition = functional.one_hot(labels, classes) * (math.sqrt(dim) / 2)
        return latents + self.residual(torch.cat([latents, condition], -1))


class Generator:
    """Makes images of the target."""

    def __init__(
        self, weights: Weights, shape: tuple[int, int, int], block: int, device: str, compiled: bool
    ) -> None:
        self.shape, self.block, self.device = shape, block, device
        self.source, self.target = (Flow(weights[name], shape).to(device) for name in ("F_s", "F_t"))
        self.encoder = Encoder(weights["mixture"], weights["E"]).to(device)
        self.sample_block = compiled_if(compiled, self._sample, device)
        self.translate_block = compiled_if(compiled, self._translate, device)

    def _decode(self, latents: Tensor) -> Tensor:
        return (self.target.inverse(latents) * LEVELS).clamp(0, LEVELS - 1).to(torch.uint8)

    def _sample(self, labels: Tensor, noise: Tensor) -> Tensor:
        return self._decode(self.encoder(labels, noise).view(-1, *self.shape))

    def _translate(self, images: Tensor) -> Tensor:
        return self._decode(self.source((images + 0.5) / LEVELS))

    def _blocks(self, rows: np.ndarray) -> tuple[Tensor, ...]:
        return torch.as_tensor(rows, device=self.device).split(self.block)

    @torch.inference_mode()
    def sample(self, labels: np.ndarray, noise: np.ndarray | None = None) -> np.ndarray:
        """ε is drawn unless it is given."""
        blocks, width = self._blocks(labels), 1 + sum(self.encoder.factors.shape[1:])
        drawn = (torch.randn(len(block), width, device=self.device) for block in blocks)
        pairs = zip(blocks, drawn if noise is None else self._blocks(noise), strict=True)
        return torch.cat([self.sample_block(*pair).cpu() for pair in pairs]).numpy()

    @torch.inference_mode()
    def translate(self, images: np.ndarray) -> np.ndarray:
        return torch.cat([self.translate_block(block).cpu() for block in self._blocks(images)]).numpy()
