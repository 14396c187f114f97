"""The architecture of one run: every network, without its weights."""

from dataclasses import dataclass

from cdcgen_jax.config import Config
from cdcgen_jax.models.classifiers import Guide
from cdcgen_jax.models.critics import CriticClassifier, DomainClassifier, ImageCritic
from cdcgen_jax.models.encoder import Residual
from cdcgen_jax.models.flow import Flow


@dataclass(frozen=True)
class Networks:
    """Hashable, so it can be a static argument of `jax.jit`. Both domains use `flow` and `image_critic`."""

    classes: int
    flow: Flow
    image_critic: ImageCritic
    domain_classifier: DomainClassifier
    residual: Residual
    critic_classifier: CriticClassifier
    guide: Guide | None

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.flow.shape


def build_guide(config: Config, classes: int, dtype: str = "float32") -> Guide:
    augment = config.augment
    return Guide(
        classes,
        config.guide.width,
        reframes=augment.zoom > 0 and augment.shift > 0,
        ignores_polarity=augment.polarity > 0,
        ignores_tone=augment.polarity > 0 and augment.colour > 0,
        dtype=dtype,
    )


def build_networks(config: Config, classes: int, dtype: str = "float32") -> Networks:
    """The networks of a planned config. `dtype` is that of their hidden layers; weights stay float32."""
    critic_classes = classes if config.guide.enabled and config.align.class_aware else 0
    return Networks(
        classes=classes,
        flow=Flow(config.shape, config.flow, dtype),
        image_critic=ImageCritic(critic_classes, config.align.critic_width, dtype),
        domain_classifier=DomainClassifier(critic_classes, config.align.critic_width, dtype),
        residual=Residual(classes, config.condition.width, dtype),
        critic_classifier=CriticClassifier(classes, config.condition.width, dtype),
        guide=build_guide(config, classes, dtype) if config.guide.enabled else None,
    )
