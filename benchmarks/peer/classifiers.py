"""The class-aware critics and the guide."""

import functools

import torch
from torch import Tensor, nn
from torch.nn import functional

from benchmarks.peer.layers import Conv, Weights, activated, layer_norm, linear, numbered
from cdcgen_jax.models import classifiers
from cdcgen_jax.models.framing import STANDARD_SPREAD
from cdcgen_jax.models.layers import HEAD


class Critic(nn.Module):
    """C_s or C_t or, without convolutions, C_DAL."""

    def __init__(self, weights: Weights) -> None:
        super().__init__()
        params, leaky = weights["params"], functools.partial(nn.LeakyReLU, 0.2)
        convs = activated([Conv(layer, 2) for layer in numbered(params, "Conv")], leaky)
        dense = activated([linear(layer) for layer in numbered(params, "Dense")], leaky)
        self.on_pixels = bool(convs)
        self.layers = nn.Sequential(*convs, nn.Flatten(), *dense, linear(params[HEAD]))

    def forward(self, x: Tensor, labels: Tensor) -> Tensor:
        outputs = self.layers(2 * x - 1 if self.on_pixels else x).float()
        return outputs[:, 0] + outputs.gather(1, labels[:, None] + 1)[:, 0]


def _positions(size: int, device: torch.device) -> Tensor:
    return (torch.arange(size, device=device) + 0.5) / size - 0.5


def _resamplings(images: Tensor) -> list[Tensor]:
    """For rows and for columns, the cubic interpolation that centres each subject at the standard size."""
    padded = functional.pad(images.permute(0, 3, 1, 2), (1, 1, 1, 1), mode="replicate")
    down, across = (
        padded[..., 2:, 1:-1] - padded[..., :-2, 1:-1],
        padded[..., 1:-1, 2:] - padded[..., 1:-1, :-2],
    )
    energy = (down.square() + across.square()).mean(1)
    energy = torch.relu(energy - energy.mean((1, 2), keepdim=True) / 2) + 1e-6
    energy = energy / energy.sum((1, 2), keepdim=True)
    grids, centres, spreads = [_positions(size, images.device) for size in images.shape[1:3]], [], []
    for profile, grid in zip((energy.sum(2), energy.sum(1)), grids, strict=True):
        centres.append((profile * grid).sum(1))
        spreads.append(torch.sqrt((profile * grid.square()).sum(1) - centres[-1].square() + 1e-4))
    widest, matrices = torch.maximum(*spreads), []
    for grid, centre, spread in zip(grids, centres, spreads, strict=True):
        scale = (torch.sqrt(spread * widest) / STANDARD_SPREAD).clamp(0.5, 1.2)
        gap = len(grid) * ((centre[:, None] + scale[:, None] * grid)[:, :, None] - grid).abs()
        near, far = (
            (1.25 * gap - 2.25) * gap.square() + 1,
            -0.75 * (gap - 1) * (gap.clamp(max=2) - 2).square(),
        )
        matrices.append(torch.where(gap < 1, near, far))
    return matrices


def reframe(images: Tensor) -> Tensor:
    (down, across), (height, width) = _resamplings(images.detach()), images.shape[1:3]
    subject = images - images[:, :: height - 1, :: width - 1].mean((1, 2), keepdim=True)
    planes = down[:, None] @ subject.permute(0, 3, 1, 2) @ across.mT[:, None]
    return planes.permute(0, 2, 3, 1).float()


class Guide(nn.Module):
    def __init__(self, weights: Weights, ours: classifiers.Guide, shape: tuple[int, int, int]) -> None:
        super().__init__()
        params, self.reframes, self.ignores_polarity = weights["params"], ours.reframes, ours.ignores_polarity
        first, *middle, last = numbered(params, "Conv")
        convs = [
            Conv(first, 2 if max(shape[:2]) > 8 else 1),
            *(Conv(layer, 2) for layer in middle),
            Conv(last),
        ]
        features = linear(params["Dense_0"]), layer_norm(params["LayerNorm_0"]), nn.ReLU()
        self.layers = nn.Sequential(*activated(convs), nn.Flatten(), *features, linear(params[HEAD]))

    def forward(self, images: Tensor) -> Tensor:
        x = reframe(images) if self.reframes else images
        x = x - x.mean((1, 2), keepdim=True)
        x = x * torch.rsqrt(x.square().mean((1, 2, 3), keepdim=True) + 1e-3)
        if self.ignores_polarity:
            x = x * torch.where(x.detach().pow(3).sum((1, 2), keepdim=True) < 0, -1.0, 1.0)
        return self.layers(x).float()
