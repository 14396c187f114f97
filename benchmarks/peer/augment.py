"""The mild augmentation of the alignment step's varied images."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from cdcgen_jax.config import AugmentConfig
from cdcgen_jax.training.augment import FIELD_GRID

FIRST_RIPPLE = 18
DRAWS = FIRST_RIPPLE + 2 * FIELD_GRID**2
"""Uniform numbers for each image, laid out as ours are, so that the results can be compared."""


def _sampling_grid(config: AugmentConfig, draws: Tensor, height: int, width: int) -> Tensor:
    zoom, aspect, turn, shear, down, across = draws[:, :6, None, None].unbind(1)
    grids = draws[:, FIRST_RIPPLE:].view(-1, 2, FIELD_GRID, FIELD_GRID)
    ripples = config.elastic * functional.interpolate(
        grids, (height, width), mode="bilinear", align_corners=True
    )
    y, x = (torch.arange(size, device=draws.device) - (size - 1) / 2 for size in (height, width))
    y = torch.exp(config.zoom * (zoom + 0.4 * aspect)) * y[:, None]
    x = torch.exp(config.zoom * (zoom - 0.4 * aspect)) * x + config.shear * shear * y
    angle = math.radians(config.rotation) * turn
    rows = (angle.cos() * y - angle.sin() * x) / height + config.shift * down + ripples[:, 0]
    columns = (angle.sin() * y + angle.cos() * x) / width + config.shift * across + ripples[:, 1]
    return 2 * torch.stack([columns, rows], -1)


def vary(config: AugmentConfig, uniform: Tensor, images: Tensor) -> Tensor:
    draws, (height, width) = 2 * uniform - 1, images.shape[1:3]
    background = images[:, :: height - 1, :: width - 1].mean((1, 2), keepdim=True)
    planes, grid = (images - background).permute(0, 3, 1, 2), _sampling_grid(config, draws, height, width)
    warped = functional.grid_sample(planes, grid, align_corners=False).permute(0, 2, 3, 1) + background
    gain, warped = torch.exp(1.5 * config.intensity * draws[:, 6, None, None, None]), warped.clamp(0, 1)
    return gain * warped / (1 + (gain - 1) * warped)
