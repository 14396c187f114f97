"""The two domains of a run."""

from typing import NamedTuple

from cdcgen_jax.data.image_set import ImageSet
from cdcgen_jax.data.specs import open_source, open_target
from cdcgen_jax.data.values import DataOptions


class Domains(NamedTuple):
    source: ImageSet
    target: ImageSet
    options: DataOptions

    @property
    def by_name(self) -> dict[str, ImageSet]:
        return {"source": self.source, "target": self.target}


def open_domains(source: str, target: str, options: DataOptions) -> Domains:
    labelled = open_source(source, options)
    return Domains(labelled, open_target(target, options, labelled.class_names), options)
