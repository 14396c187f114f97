"""The alignment step with a guide and class-aware critics."""

import functools
import math

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from benchmarks.peer.augment import DRAWS, vary
from benchmarks.peer.classifiers import Critic, Guide
from benchmarks.peer.flow import Flow
from benchmarks.peer.layers import Weights, compiled_if
from cdcgen_jax.config import AlignConfig, AugmentConfig
from cdcgen_jax.models.bijectors import LEVELS
from cdcgen_jax.models.networks import Networks
from cdcgen_jax.training.align import FLOWS, PLAYERS, SEMANTIC_TEMPERATURE, VARY_EVERY
from cdcgen_jax.training.augment import mild
from cdcgen_jax.training.players import MAX_GRADIENT_NORM
from cdcgen_jax.training.stage import Batches

Tensors = dict[str, Tensor]
Arrays = dict[str, np.ndarray]


def _rate_factor(steps: int, step: int) -> float:
    warm_up = min(steps // 20, 100)
    if step < warm_up:
        return 0.05 + 0.95 * step / warm_up
    return 0.01 + 0.99 * (1 + math.cos(math.pi * min((step - warm_up) / (steps + 1 - warm_up), 1))) / 2


def _log_real(scores: Tensor) -> Tensor:
    return functional.logsigmoid(scores).mean()


def _scores_for_both(critic: nn.Module, fakes: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """The scores that the critic learns from, and those that the flows learn from.

    Eager autograd walks one forward pass twice, each time only to the parameters wanted. A compiled backward
    pass is all or nothing, so there each side gets a pass with the other side held still.
    """
    if not torch.compiler.is_compiling():
        scores = critic(fakes, labels)
        return scores, scores
    held = {name: parameter.detach() for name, parameter in critic.named_parameters()}
    return critic(fakes.detach(), labels), torch.func.functional_call(critic, held, (fakes, labels))


class Aligner:
    def __init__(
        self,
        networks: Networks,
        config: AlignConfig,
        augmentation: AugmentConfig,
        weights: Weights,
        device: str,
        compiled: bool,
    ) -> None:
        assert networks.guide
        self.config, self.device, self.compiled, self.steps_done = config, device, compiled, 0
        self.variation = mild(augmentation)
        self.bfloat16 = networks.flow.dtype == "bfloat16"
        self.guide = Guide(weights["guide"], networks.guide, networks.shape).requires_grad_(False).to(device)
        self.players = nn.ModuleDict(
            {n: Flow(weights[n], networks.shape) if n in FLOWS else Critic(weights[n]) for n in PLAYERS}
        ).to(device)
        self.parameters = {name: list(player.parameters()) for name, player in self.players.items()}
        self.of_flows = [p for name in FLOWS for p in self.parameters[name]]
        self.of_critics = [p for name in PLAYERS if name not in FLOWS for p in self.parameters[name]]
        self.averaged = [p.detach().clone() for p in self.of_flows]
        self.schedules = {}
        for name, parameters in self.parameters.items():
            rate = config.learning_rate if name in FLOWS else config.critic_learning_rate
            optimiser = torch.optim.Adam(parameters, rate, betas=(0.5, 0.99), fused=True)
            factor = functools.partial(_rate_factor, config.steps)
            self.schedules[name] = torch.optim.lr_scheduler.LambdaLR(optimiser, factor)
        self.losses = compiled_if(compiled, self._losses, device)

    def _losses(
        self, images: Tensors, noise: Tensors, draws: Tensors, labels: Tensors
    ) -> tuple[Tensor, Tensor, Tensors]:
        """What the flows descend, what the critics descend, and the terms."""
        config, players, of_flows, of_critics, terms = self.config, self.players, 0.0, 0.0, {}
        pixels = {d: (images[d] + noise[d]) / LEVELS for d in "st"}
        for d, o, sign, weight, gamma in (
            ("s", "t", 1, config.lambda_s, config.gamma_s),
            ("t", "s", -1, config.lambda_t, config.gamma_t),
        ):
            log_dets: list[Tensor] = []
            count, varied = len(pixels[d]), vary(self.variation, draws[d], pixels[d][::VARY_EVERY])
            all_latents = players[f"F_{d}"](torch.cat([pixels[d], varied]), log_dets)
            all_translated = players[f"F_{o}"].inverse(all_latents)
            latents, translated = all_latents[:count], all_translated[:count]
            log_det = torch.stack(log_dets)[:, :count].sum() / latents.numel()
            mle = (latents.square().mean() + math.log(2 * math.pi)) / 2 - log_det

            domain, confusing = _scores_for_both(players["C_DAL"], latents, labels[d])
            dal = _log_real(sign * domain)

            real = players[f"C_{o}"](pixels[o], labels[o])
            fake, fooling = _scores_for_both(players[f"C_{o}"], translated, labels[d])
            adv = _log_real(real) + _log_real(-fake)
            semantic = functional.cross_entropy(
                self.guide(all_translated) / SEMANTIC_TEMPERATURE,
                torch.cat([labels[d], labels[d][::VARY_EVERY]]),
            )

            of_flows = of_flows + weight * mle + config.semantic * semantic
            of_flows = (
                of_flows - gamma * _log_real(-sign * confusing) - config.adversarial * _log_real(fooling)
            )
            of_critics = of_critics - gamma * dal - config.adversarial * adv
            terms |= {f"mle_{d}": mle, f"dal_{d}": dal, f"adv_{o}": adv, f"semantic_{o}": semantic}
        return of_flows, of_critics, {name: term.detach() for name, term in terms.items()}

    def step(self, batches: Batches, noise: Arrays | None = None, draws: Arrays | None = None) -> Tensors:
        """Moves all five players and returns the losses. Random numbers are drawn unless given."""
        place = functools.partial(torch.as_tensor, device=self.device)
        images = {d: place(batch.images) for d, batch in batches.items()}
        labels = {d: place(batch.labels, dtype=torch.int64) for d, batch in batches.items()}
        uniform = {
            d: place(noise[d]) if noise else torch.rand(images[d].shape, device=self.device) for d in images
        }
        shape = len(images["s"][::VARY_EVERY]), DRAWS
        chances = {d: place(draws[d]) if draws else torch.rand(shape, device=self.device) for d in images}
        with torch.autocast(self.device, torch.bfloat16, enabled=self.bfloat16):
            of_flows, of_critics, terms = self.losses(images, uniform, chances, labels)
        if self.compiled:
            (of_flows + of_critics).backward()
        else:
            of_critics.backward(inputs=self.of_critics, retain_graph=True)
            of_flows.backward(inputs=self.of_flows)
        for name, schedule in self.schedules.items():
            nn.utils.clip_grad_norm_(self.parameters[name], MAX_GRADIENT_NORM, foreach=True)
            schedule.optimizer.step()
            schedule.optimizer.zero_grad()
            schedule.step()
        with torch.no_grad():
            share = max(min(30 / self.config.steps, 1), 9 / (self.steps_done + 9))
            torch._foreach_lerp_(self.averaged, self.of_flows, share)
        self.steps_done += 1
        return terms

    def train(self, steps: list[Batches]) -> None:
        """Takes the steps and waits for the device."""
        for batches in steps:
            self.step(batches)
        if self.device == "cuda":
            torch.cuda.synchronize()
