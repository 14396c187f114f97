"""F_d. Within a scale the four quarters of the channels stay apart, so that no coupling has to reorder them."""

import math

import numpy as np
import torch
from torch import Tensor, nn

from benchmarks.peer.layers import Conv, Weights, activated, linear, numbered, tensor
from cdcgen_jax.config import PATCH
from cdcgen_jax.models.bijectors import END_WIDTH, LEVELS, MARGIN
from cdcgen_jax.models.coupling import MAX_LOG_SCALE
from cdcgen_jax.models.flow import ORDERS

END_SLOPE = END_WIDTH * LEVELS
EDGE = math.log(1 / (MARGIN + (1 - 2 * MARGIN) / LEVELS) - 1) / 2


def _half(quarters: list[Tensor], which: tuple[int, ...]) -> Tensor:
    return torch.cat([quarters[i] for i in which], -1)


class Couplings(nn.Module):
    def __init__(self, params: Weights) -> None:
        super().__init__()
        self.conditioners = nn.ModuleList()
        for index in range(len(params)):
            own = params[str(index)]["params"]
            hidden = [*map(Conv, numbered(own, "Conv")), *map(linear, numbered(own, "Dense"))]
            self.conditioners.append(nn.Sequential(*activated(hidden), linear(own["zero"])))

    def forward(self, quarters: list[Tensor], log_dets: list[Tensor] | None, inverse: bool) -> None:
        """Changes `quarters`, and adds to `log_dets` if they are wanted."""
        for index in range(len(self.conditioners))[:: -1 if inverse else 1]:
            order = ORDERS[index % len(ORDERS)]
            shift, raw_scale = self.conditioners[index](_half(quarters, order[:2])).float().chunk(2, -1)
            log_scale, x = MAX_LOG_SCALE * torch.tanh(raw_scale / MAX_LOG_SCALE), _half(quarters, order[2:])
            y = (x - shift) * torch.exp(-log_scale) if inverse else torch.addcmul(shift, x, log_scale.exp())
            quarters[order[2]], quarters[order[3]] = y.chunk(2, -1)
            if log_dets is not None:
                log_dets.append(log_scale.flatten(1).sum(1))


class Top(nn.Module):
    """The dense couplings."""

    def __init__(self, params: Weights) -> None:
        super().__init__()
        self.couplings = Couplings(params)

    def forward(self, x: Tensor, log_dets: list[Tensor] | None, inverse: bool) -> Tensor:
        planes = x.permute(0, 3, 1, 2)
        quarters = list(planes.flatten(1).chunk(4, -1))
        self.couplings(quarters, log_dets, inverse)
        return torch.cat(quarters, -1).view(planes.shape).permute(0, 2, 3, 1)


class Scale(nn.Module):
    """Squeezes, couples, and hands half of the values on to `inner`."""

    def __init__(self, params: Weights, side: int, inner: nn.Module) -> None:
        super().__init__()
        self.couplings, self.side, self.inner = Couplings(params), side, inner

    def forward(self, x: Tensor, log_dets: list[Tensor] | None, inverse: bool) -> Tensor:
        batch, height, width, channels = x.shape
        rows, columns, half = height // self.side, width // self.side, self.side // 2
        cells = x.reshape(batch, rows, half, 2, columns, half, 2, channels).permute(0, 1, 4, 3, 6, 2, 5, 7)
        quarters, onward = list(cells.reshape(batch, rows, columns, -1).chunk(4, -1)), ORDERS[0][2:]
        if not inverse:
            self.couplings(quarters, log_dets, inverse)
        passed = self.inner(_half(quarters, onward), log_dets, inverse)
        quarters[onward[0]], quarters[onward[1]] = passed.chunk(2, -1)
        if inverse:
            self.couplings(quarters, log_dets, inverse)
        return torch.cat(quarters, -1).view(cells.shape).permute(0, 1, 5, 3, 2, 6, 4, 7).reshape(x.shape)


def _dilation(size: int, amount: float) -> Tensor:
    """exp(amount·G), for the antisymmetric part G of −t·d/dt in the cosine basis."""
    t, waves = np.arange(size) + 0.5, np.pi * np.arange(size) / size
    phases = np.outer(t, waves)
    generator = np.diag(t - size / 2) @ np.sin(phases) @ np.diag(waves) @ np.linalg.inv(np.cos(phases))
    return torch.matrix_exp(torch.from_numpy(amount * (generator - generator.T) / 2)).float()


def _stagger(x: Tensor, by: int) -> Tensor:
    if x.shape[-1] != 3:
        return x
    red, green, blue = x.unbind(-1)
    return torch.stack([red, green.roll(by, 2), blue.roll(by, 1)], -1)


class Flow(nn.Module):
    def __init__(self, params: Weights, shape: tuple[int, int, int]) -> None:
        super().__init__()
        self.scales: nn.Module = Top(params["dense"])
        for depth, scale in reversed(list(enumerate(numbered(params, "scale")))):
            self.scales = Scale(scale, 2 if depth else PATCH, self.scales)
        down, across = map(float, params["zoom"]["amounts"])
        self.gain, self.zoom_log_det = math.exp((down + across) / 2), math.prod(shape) * (down + across) / 2
        self.down, self.across = nn.Buffer(_dilation(shape[0], down)), nn.Buffer(_dilation(shape[1], across))
        self.background = nn.Buffer(tensor(params["zoom"]["background"]))

    def _zoom(self, x: Tensor, down: Tensor, across: Tensor, gain: float) -> Tensor:
        with torch.autocast(x.device.type, enabled=False):
            planes = down @ (x - self.background).permute(0, 3, 1, 2) @ across.T
        return torch.add(self.background, planes.permute(0, 2, 3, 1), alpha=gain)

    def _couple(self, x: Tensor, log_dets: list[Tensor] | None, inverse: bool) -> Tensor:
        return _stagger(self.scales(_stagger(x, 1), log_dets, inverse), -1)

    def forward(self, pixels: Tensor, log_dets: list[Tensor] | None = None) -> Tensor:
        """The latents. The terms of log|det ∂F/∂x| are added to `log_dets`, if that is given."""
        inner = pixels.clamp(1 / LEVELS, 1 - 1 / LEVELS)
        p = MARGIN + (1 - 2 * MARGIN) * inner
        x = torch.add(torch.logit(p) / 2, pixels - inner, alpha=END_SLOPE)
        if log_dets is not None:
            slope = torch.where(pixels == inner, (0.5 - MARGIN) / (p * (1 - p)), END_SLOPE)
            log_dets.append(slope.log().sum((1, 2, 3)) + self.zoom_log_det)
        return self._couple(self._zoom(x, self.down, self.across, self.gain), log_dets, False)

    def inverse(self, latents: Tensor) -> Tensor:
        y = self._zoom(self._couple(latents, None, True), self.down.T, self.across.T, 1 / self.gain)
        inner = y.clamp(-EDGE, EDGE)
        return torch.add(
            (torch.sigmoid(2 * inner) - MARGIN) / (1 - 2 * MARGIN), y - inner, alpha=1 / END_SLOPE
        )
