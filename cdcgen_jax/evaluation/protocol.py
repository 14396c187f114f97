"""Every metric and baseline of a run. This is the only place where target labels are read."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from cdcgen_jax import devices
from cdcgen_jax.config import Config
from cdcgen_jax.data import Domains, ImageSet, Shape
from cdcgen_jax.evaluation import metrics
from cdcgen_jax.evaluation.health import spread_rows
from cdcgen_jax.evaluation.learners import Learner
from cdcgen_jax.inference.bulk import Bulk
from cdcgen_jax.inference.classifier import Classifier
from cdcgen_jax.models.classifiers import Judge
from cdcgen_jax.training.stage import Examples

MAX_TRAIN, MAX_TEST, MAX_CYCLES = 60_000, 10_000, 2000
TRAINED_ON = {
    "synthetic": "learner on synthetic",
    "pseudo_labels": "learner on pseudo-labels",
    "source": "source judge",
    "real_labels": "target judge",
}
"""Classifiers with one recipe, by what they learned from."""


class Splits(NamedTuple):
    train: Examples
    test: Examples
    labelled: bool
    unseen: bool
    """Whether the test images are a split of their own, which the model never trained on."""


def evaluation_splits(images: ImageSet, shape: Shape) -> Splits:
    """A set without a usable test split lends a fifth of its training images, which judges then do not see."""
    train, test = images.load(shape)
    labelled = train.labels is not None or (test is not None and test.labels is not None)
    if test is not None and train.labels is None and labelled:
        # Only the test split has labels, so half of it must train the judge.
        halves = _rows(test, len(test.images) // 2, len(test.images) - len(test.images) // 2)
        return Splits(*halves, labelled, unseen=True)
    if test is not None and (test.labels is not None or not labelled):
        return Splits(_rows(train, MAX_TRAIN, 0)[0], _rows(test, 0, MAX_TEST)[1], labelled, unseen=True)
    return Splits(*_rows(train, MAX_TRAIN, max(len(train.images) // 5, 1)), labelled, unseen=False)


def _rows(split: Any, train: int, test: int) -> tuple[Examples, Examples]:
    order, test = np.random.default_rng(0).permutation(len(split.images)), min(test, MAX_TEST)
    labels = np.zeros(len(order), np.int32) if split.labels is None else split.labels
    parts = np.sort(order[test : test + train]), np.sort(order[:test])
    first, second = (Examples(np.asarray(split.images[rows]), labels[rows]) for rows in parts)
    return first, second


def evaluate(bulk: Bulk, config: Config, domains: Domains) -> dict[str, Any]:
    """Accuracies are shares from 0 to 1. Figures that need target labels are left out where there are none."""
    source, target = (evaluation_splits(images, config.shape) for images in (domains.source, domains.target))
    trained = _train_classifiers(bulk, config, source, target, domains.options.cache_dir)
    source_judge = trained["source judge"]
    requested = np.resize(np.arange(bulk.networks.classes), config.eval.samples)
    results: dict[str, Any] = {
        "resolution": list(config.shape),
        "test_images": {"source": len(source.test.images), "target": len(target.test.images)},
        "test_images_unseen": {"source": source.unseen, "target": target.unseen},
        "bits_per_dim": {
            "source": float(bulk.bits_per_dim(source.test.images, "source").mean()),
            "target": float(bulk.bits_per_dim(target.test.images, "target").mean()),
        },
        "cycle_error": bulk.cycle_error(source.test.images[spread_rows(len(source.test.images), MAX_CYCLES)]),
        "judge_accuracy": {"source": source_judge.accuracy(*source.test[:2])},
        "source_conditional_accuracy": source_judge.accuracy(bulk.sample(requested, "source", 0), requested),
    }
    if (judge := trained.get("target judge")) is None:
        return results
    on_target = {name: classifier.accuracy(*target.test[:2]) for name, classifier in trained.items()}
    results["judge_accuracy"]["target"] = on_target["target judge"]
    results |= _judged_samples(bulk, judge, target, config.eval.samples, domains.source.class_names or ())
    results |= _fidelity(bulk, judge, target)
    results["class_kept"] = class_kept(bulk, source, target, source_judge, judge)
    results["label_accuracy"] = _label_accuracies(bulk, target)
    if "source only" in on_target:
        results["label_accuracy"]["source_only"] = on_target["source only"]
    results["trained_on"] = {key: on_target[name] for key, name in TRAINED_ON.items() if name in on_target}
    return results


def class_kept(
    bulk: Bulk, source: Splits, target: Splits, source_judge: Classifier, target_judge: Classifier
) -> dict[str, float]:
    """Source images of classes that the target lacks are left out, since its judge does not know them."""
    shared = np.isin(source.test.labels, target.train.labels)
    there = bulk.translate(source.test.images[shared], "target")
    back = bulk.translate(target.test.images, "source")
    return {
        "source_to_target": target_judge.accuracy(there, source.test.labels[shared]),
        "target_to_source": source_judge.accuracy(back, target.test.labels),
    }


def _judged_samples(
    bulk: Bulk, judge: Classifier, target: Splits, count: int, class_names: tuple[str, ...]
) -> dict[str, Any]:
    """The judge knows only the classes that the target has, so only those are requested."""
    present = np.unique(target.train.labels)
    requested = np.resize(present, max(count, len(present)))
    judged = judge.predict(bulk.sample(requested, "target", 0))
    pairs, counts = np.unique(
        np.stack([requested, judged], 1)[requested != judged], axis=0, return_counts=True
    )
    return {
        "conditional_accuracy": float((judged == requested).mean()),
        "class_accuracy": {class_names[c]: float((judged[requested == c] == c).mean()) for c in present},
        "confusions": [
            {
                "requested": class_names[a],
                "judged": class_names[b],
                "share": float(n / (requested == a).sum()),
            }
            for n, (a, b) in sorted(zip(counts.tolist(), pairs.tolist(), strict=True), reverse=True)[:200]
        ],
    }


def _fidelity(bulk: Bulk, judge: Classifier, target: Splits) -> dict[str, Any]:
    """Samples and real test images, each against real training images of the same count and class mix."""
    rows = metrics.rows_like(target.train.labels, target.test.labels, np.random.default_rng(0))
    if min(len(rows), len(target.test.images)) < 2:
        return {}
    train, test = judge.features(target.train.images[rows]), judge.features(target.test.images)
    generated = judge.features(bulk.sample(target.test.labels, "target", 1))
    distances = [metrics.frechet_distance(features, train) for features in (generated, test)]
    return {
        "frechet": {
            "generated": distances[0],
            "real": distances[1],
            "ratio": distances[0] / max(distances[1], 1e-9),
        },
        "precision": {"generated": metrics.coverage(train, generated), "real": metrics.coverage(train, test)},
        "recall": {"generated": metrics.coverage(generated, train), "real": metrics.coverage(test, train)},
    }


def _label_accuracies(bulk: Bulk, target: Splits) -> dict[str, float]:
    images, labels, _ = target.test
    accuracies = {"latent": float((bulk.latent_classes(images, "target").argmax(-1) == labels).mean())}
    return accuracies | ({"guide": bulk.guide.accuracy(images, labels)} if bulk.networks.guide else {})


def _train_classifiers(
    bulk: Bulk, config: Config, source: Splits, target: Splits, cache: Path
) -> dict[str, Classifier]:
    """The judges and baselines, by name. Only the source's judge is of use without target labels."""
    learner, guide = Learner(Judge(bulk.networks.classes), config.eval.steps), bulk.networks.guide
    recipes: dict[str, tuple[Learner, Examples, Path | None]] = {}
    if target.labelled and len(target.train.images):
        if guide:
            unadapted = Learner(guide, config.eval.steps, config.augment)
            pseudo_labelled = target.train._replace(labels=bulk.predict(target.train.images, "target")[0])
            recipes["source only"] = unadapted, source.train, cache
            recipes["learner on pseudo-labels"] = learner, pseudo_labelled, None
        # The synthetic set is class-balanced over all classes, and no smaller than the real one.
        count = max(config.eval.samples, len(target.train.images))
        labels = np.resize(np.arange(bulk.networks.classes), count)
        recipes["learner on synthetic"] = learner, Examples(bulk.sample(labels, "target", 3), labels), None
        recipes["target judge"] = learner, target.train, cache
    recipes["source judge"] = learner, source.train, cache

    def fit(name: str) -> Classifier:
        recipe, examples, kept_in = recipes[name]
        return recipe.fit(name, examples, kept_in)

    return dict(zip(recipes, devices.side_by_side(fit, list(recipes)), strict=True))
