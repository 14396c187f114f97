"""Whether a run worked, as far as that can be told without a target label."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from cdcgen_jax.evaluation import metrics
from cdcgen_jax.inference.bulk import Bulk
from cdcgen_jax.inference.classifier import Classifier

IMAGES = 3000
LACKING = 0.1
"""A class seems to be missing from the target below this multiple of an equal share."""

LIMITS = {
    # measure: (doubtful below, failed below, what a low value means)
    "guide_confidence": (0.85, 0.7, "the guide is unsure of the target's images"),
    "early_agreement": (0.7, 0.55, "what the source taught the guide did not carry over to the target"),
    "latent_agreement": (0.7, 0.5, "the latent classifier and the guide disagree about the target"),
    "sample_agreement": (0.9, 0.7, "many samples do not look like the requested class"),
    "realism": (0.6, 0.3, "many samples look unlike any target image"),
    "diversity": (0.6, 0.3, "the samples cover little of the target's variety"),
}


def spread_rows(count: int, most: int) -> np.ndarray:
    """At most `most` rows in order, chosen at random but always alike."""
    return np.sort(np.random.default_rng(0).permutation(count)[:most])


def critic_accuracies(log_rows: list[dict[str, Any]]) -> dict[str, float]:
    """Each critic's accuracy over the last tenth of its logged training steps. One half is ideal."""
    names = {"C_s": ["s"], "C_t": ["t"], "C_DAL": ["dal_s", "dal_t"], "C": ["critic"]}
    accuracies = {}
    for name, keys in names.items():
        series = [
            [row[f"accuracy_{key}"] for row in log_rows if row.get(f"accuracy_{key}") is not None]
            for key in keys
        ]
        if late := [value for values in series for value in values[len(values) * 9 // 10 :]]:
            accuracies[name] = float(np.mean(late))
    return accuracies


def measure_health(
    bulk: Bulk, target_images: np.ndarray, class_names: Sequence[str], log_rows: list[dict[str, Any]]
) -> dict[str, Any]:
    """The measures, the verdict that follows from them, and the reasons for it."""
    images = target_images[spread_rows(len(target_images), IMAGES)]
    labels, confidence = bulk.predict(images, "target")
    samples = bulk.sample(labels, "target", seed=2)
    counted = spread_rows(len(target_images), max(IMAGES, 50 * len(class_names)))
    tallied = labels if len(counted) == len(labels) else bulk.predict(target_images[counted], "target")[0]
    shares = np.bincount(tallied, minlength=len(class_names)) / len(tallied)
    # With only a few images a class, an empty one proves nothing.
    lacking = (shares * len(shares) < LACKING) & (len(tallied) >= 10 * len(shares))
    health: dict[str, Any] = {
        "class_shares": dict(zip(class_names, shares.tolist(), strict=True)),
        "lacking_classes": [class_names[c] for c in np.flatnonzero(lacking).tolist()],
        "critic_accuracy": critic_accuracies(log_rows),
    }
    real, generated = (x.reshape(len(x), -1).astype(np.float32) / 255 for x in (images, samples))
    if bulk.networks.guide:
        (sample_classes, generated), real = bulk.guide(samples), bulk.guide(images)[1]
        early = Classifier(bulk.networks.guide, bulk.weights["early_guide"])(images)[0]
        health |= {
            "guide_confidence": float(confidence.mean()),
            "early_confidence": float(early.max(-1).mean()),
            "early_agreement": float((early.argmax(-1) == labels).mean()),
            "sample_agreement": float((sample_classes.argmax(-1) == labels).mean()),
        }
        if "C_q" in bulk.weights:
            health["latent_agreement"] = float(
                (bulk.latent_classes(images, "target").argmax(-1) == labels).mean()
            )
    if len(real) >= 4:
        # Recall and precision, over what one half of the real images scores against the other.
        ceiling = metrics.coverage(real[::2], real[1::2])
        health["diversity"] = metrics.coverage(generated[::2], real[1::2]) / max(ceiling, 1e-9)
        health["realism"] = metrics.coverage(real[::2], generated[1::2]) / max(ceiling, 1e-9)
    if "encoder_check" in bulk.weights:
        health["encoder_mismatch"] = dict(
            zip(("start", "end"), bulk.weights["encoder_check"].tolist(), strict=True)
        )
    return health | verdict(health)


def verdict(health: dict[str, Any]) -> dict[str, Any]:
    """`good`, `doubtful` or `failed`, by the worst measure. Without a guide it is at best `unknown`."""
    low = {name: limits for name, limits in LIMITS.items() if health.get(name, 1) < limits[0]}
    reasons = [f"{meaning} ({name} {health[name]:.2f})" for name, (_, _, meaning) in low.items()]
    if any(health[name] < failed for name, (_, failed, _) in low.items()):
        return {"verdict": "failed", "reasons": reasons}
    if low:
        return {"verdict": "doubtful", "reasons": reasons}
    if "guide_confidence" not in health:
        return {"verdict": "unknown", "reasons": ["without a guide, nothing checks that classes are kept"]}
    return {"verdict": "good", "reasons": []}
