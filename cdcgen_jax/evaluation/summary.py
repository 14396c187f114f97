"""Results in words: the verdict, and a row for each figure."""

from typing import Any

from cdcgen_jax.config import flatten

VERDICTS = {
    "good": "The run looks good: every label-free check passed.",
    "doubtful": "The run is doubtful, so look at its samples before you use them",
    "failed": "The run failed, so do not trust its labels",
    "unknown": "There is no verdict",
}
PERCENT, PLAIN, FINE = "{:.1%}", "{:.2f}", "{:.4f}"

FIGURES = {
    "conditional_accuracy": ("Conditional accuracy", PERCENT),
    "trained_on.synthetic": ("Synthetic-training accuracy", PERCENT),
    "trained_on.source": ("  same learner on source images", PERCENT),
    "trained_on.pseudo_labels": ("  on target images with pseudo-labels", PERCENT),
    "trained_on.real_labels": ("  on target images with true labels", PERCENT),
    "label_accuracy.guide": ("Label accuracy, guide", PERCENT),
    "label_accuracy.source_only": ("  augmented, but on source images only", PERCENT),
    "label_accuracy.latent": ("Label accuracy, latent classifier", PERCENT),
    "class_kept.source_to_target": ("Class kept, source to target", PERCENT),
    "class_kept.target_to_source": ("Class kept, target to source", PERCENT),
    "frechet.ratio": ("Fréchet ratio", PLAIN),
    "precision.generated": ("Precision", PLAIN),
    "precision.real": ("  of real test images", PLAIN),
    "recall.generated": ("Recall", PLAIN),
    "recall.real": ("  of real test images", PLAIN),
    "source_conditional_accuracy": ("Conditional accuracy in the source domain", PERCENT),
    "judge_accuracy.target": ("Judge's own accuracy, target", PERCENT),
    "judge_accuracy.source": ("Judge's own accuracy, source", PERCENT),
    "bits_per_dim.source": ("Bits per dimension, source", PLAIN),
    "bits_per_dim.target": ("Bits per dimension, target", PLAIN),
    "cycle_error": ("Cycle error, grey levels", FINE),
}
HEALTH = {
    "guide_confidence": ("Guide's confidence on the target", PERCENT),
    "early_confidence": ("  before self-training", PERCENT),
    "early_agreement": ("Pseudo-labels that self-training left unchanged", PERCENT),
    "latent_agreement": ("Latent classifier agrees with the guide", PERCENT),
    "sample_agreement": ("Samples that the guide puts in their class", PERCENT),
    "diversity": ("Sample diversity (1 is that of real images)", PLAIN),
    "realism": ("Sample realism (likewise)", PLAIN),
    "encoder_mismatch.start": ("Encoder mismatch before stage 2", FINE),
    "encoder_mismatch.end": ("  after it", FINE),
    **{
        f"critic_accuracy.{c}": (f"Accuracy of {c} (50% is ideal)", PERCENT)
        for c in ("C_s", "C_t", "C_DAL", "C")
    },
}


def rows(values: dict[str, Any], names: dict[str, tuple[str, str]]) -> list[tuple[str, str]]:
    """Title and formatted value of those figures in `names` that `values` has."""
    flat = flatten(values)
    return [(title, form.format(flat[key])) for key, (title, form) in names.items() if key in flat]


def verdict_text(health: dict[str, Any]) -> str:
    text = VERDICTS[health["verdict"]] + (f": {'; '.join(health['reasons'])}." if health["reasons"] else "")
    if lacking := health["lacking_classes"]:
        text += (
            f" The target seems to lack these classes, so their samples are guesses: {', '.join(lacking)}."
        )
    return text


def table(results: dict[str, Any]) -> str:
    sections = {"Health, without target labels": rows(results["health"], HEALTH)}
    if "resolution" in results:
        sections["Measured at {}×{}×{}".format(*results["resolution"])] = rows(results, FIGURES)
    lines = []
    for heading, section in sections.items():
        lines += [heading, *(f"  {title:<50}{value:>8}" for title, value in section)]
    return "\n".join([*lines, verdict_text(results["health"])])
