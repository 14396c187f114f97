"""The trained model as users hold it: NumPy in and out, class names, and each domain's own image size."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from jaxtyping import PyTree
from numpy.typing import ArrayLike

from cdcgen_jax import data, devices
from cdcgen_jax.errors import UserError
from cdcgen_jax.inference import checks
from cdcgen_jax.inference.bulk import Bulk
from cdcgen_jax.models.networks import Networks, build_networks
from cdcgen_jax.run.model_file import SavedModel

MAX_REDRAWS = 200
PART_VALUES = 2**22


class Model:
    """Images go in as uint8, or floats in [0, 1], of any size, and come out as uint8 N×H×W×C."""

    def __init__(self, saved: SavedModel) -> None:
        self.saved, self.config, self.class_names = saved, saved.record.config, saved.record.class_names
        self.networks: Networks = build_networks(self.config, len(self.class_names))
        self.weights: PyTree = saved.weights
        self._bulk = Bulk(self.networks, self.weights)

    def sample(
        self,
        labels: ArrayLike,
        seed: int = 0,
        domain: str = "target",
        temperature: float = 1.0,
        min_confidence: float = 0.0,
    ) -> np.ndarray:
        """One image for each label. Image i depends only on its label, i and the seed.

        A sample that `predict_proba` gives less than `min_confidence` for its class is drawn again.
        """
        indices = checks.class_indices(labels, self.class_names)
        parts = self.sample_parts(indices, len(indices), seed, domain, temperature, min_confidence)
        return np.concatenate([part.images for part in parts])

    def sample_parts(
        self, cycle: np.ndarray, count: int, seed: int, domain: str, temperature: float, min_confidence: float
    ) -> Iterator[data.Split]:
        """`count` samples whose class indices repeat `cycle`, a few thousand at a time."""
        checks.sampling(seed, domain, temperature, min_confidence)
        for part in self._bulk.parts(count):
            places = np.arange(part.start, part.stop)
            labels = cycle[places % max(len(cycle), 1)]
            images = self._bulk.sample(labels, domain, seed, temperature, places)
            doubtful = np.arange(len(labels) if min_confidence else 0)
            for attempt in range(1, MAX_REDRAWS + 1) if len(doubtful) else ():
                confidence = self._confidence(images[doubtful], labels[doubtful], domain)
                if not len(doubtful := doubtful[confidence < min_confidence]):
                    break
                fresh_seed = int(np.random.SeedSequence([seed, attempt]).generate_state(1)[0])
                images[doubtful] = self._bulk.sample(
                    labels[doubtful], domain, fresh_seed, temperature, places[doubtful]
                )
            if len(doubtful):
                raise UserError(
                    f"No sample of class {self.class_names[labels[doubtful[0]]]!r} reached a confidence of "
                    f"{min_confidence} in {MAX_REDRAWS} draws. Lower min_confidence, or leave that class out."
                )
            for rows in devices.blocks(len(labels), self.images_at_once(domain)):
                yield data.Split(self._native(images[rows], domain), labels[rows])

    def images_at_once(self, domain: str) -> int:
        """How many images of the domain's own size, which may be that of a photo, to hold in memory."""
        return max(PART_VALUES // math.prod(self.saved.record.domains[domain].native_shape), 1)

    def translate(self, images: ArrayLike, to: str = "target") -> np.ndarray:
        """Images of the other domain, restyled as `to`."""
        checks.domain(to)
        return self._each_part(images, lambda part: self._native(self._bulk.translate(part, to), to))

    def predict(self, images: ArrayLike, domain: str = "target") -> np.ndarray:
        """Each image's class: its number if all classes are named by integers, and its name otherwise."""
        return checks.class_labels(self.class_names)[self.predict_proba(images, domain).argmax(-1)]

    def predict_proba(self, images: ArrayLike, domain: str = "target") -> np.ndarray:
        """Probabilities in the order of `class_names`, from the guide or, without one, the latent classifier."""
        checks.domain(domain)
        return self._each_part(images, lambda part: self._probabilities(part, domain))

    def encode(self, images: ArrayLike, domain: str = "target") -> np.ndarray:
        """Latents: float32, at the model's resolution."""
        checks.domain(domain)
        return self._each_part(images, lambda part: self._bulk.encode(part, domain))

    def decode(self, latents: ArrayLike, domain: str = "target") -> np.ndarray:
        checks.domain(domain)
        images = self._bulk.decode_bytes(checks.latents(latents, self.networks.shape), domain)
        return self._native(images, domain)

    def log_prob(self, images: ArrayLike, domain: str = "target") -> np.ndarray:
        """Each image's log-probability in nats, at the model's resolution."""
        checks.domain(domain)
        return self._each_part(images, lambda part: self._bulk.log_prob(part, domain))

    def bits_per_dim(self, images: ArrayLike, domain: str = "target") -> np.ndarray:
        checks.domain(domain)
        return self._each_part(images, lambda part: self._bulk.bits_per_dim(part, domain))

    def interpolate(self, a: ArrayLike, b: ArrayLike, steps: int = 8, domain: str = "target") -> np.ndarray:
        """`steps` images along the line from a's latent to b's. For two batches: N×steps×H×W×C."""
        single = np.ndim(a) == 2 or (np.ndim(a) == 3 and np.shape(a)[-1] in (1, 3, 4))
        start, end = (self.encode(np.asarray(x)[None] if single else x, domain)[:, None] for x in (a, b))
        if len(start) != len(end) or steps < 2:
            raise UserError(
                "interpolate needs two images, or two batches of one length, and at least 2 steps."
            )
        latents = start + np.linspace(0, 1, steps).reshape(-1, 1, 1, 1) * (end - start)
        images = self.decode(latents.reshape(-1, *self.networks.shape), domain)
        return images if single else images.reshape(len(start), steps, *images.shape[1:])

    def _each_part(self, images: ArrayLike, work: Any) -> np.ndarray:
        checked = data.as_images(images, "images")
        parts = (data.conform(checked[part], self.networks.shape) for part in self._bulk.parts(len(checked)))
        return np.concatenate([work(part) for part in parts])

    def _native(self, images: np.ndarray, domain: str) -> np.ndarray:
        return data.conform(images, self.saved.record.domains[domain].native_shape)

    def _confidence(self, samples: np.ndarray, labels: np.ndarray, domain: str) -> np.ndarray:
        """The probability of each sample's class, once it has been to the domain's own size and back."""
        batches = (samples[rows] for rows in devices.blocks(len(samples), self.images_at_once(domain)))
        delivered = [data.conform(self._native(batch, domain), self.networks.shape) for batch in batches]
        return self._probabilities(np.concatenate(delivered), domain)[np.arange(len(labels)), labels]

    def _probabilities(self, images: np.ndarray, domain: str) -> np.ndarray:
        if not (self.networks.guide or "C_q" in self.weights):
            raise UserError(
                "This run has no guide, and classifies only from its last stage on. Let it finish."
            )
        return self._bulk.probabilities(images, domain)
