"""Small real data and small networks, so that a whole run takes seconds."""

import functools
import os
import subprocess
import sys

import numpy as np
from sklearn.datasets import load_digits

CLASS_NAMES = ("zero", "one", "seven")
SETTINGS = {
    "batch_size": 32,
    "flow.width": 16,
    "flow.couplings": 2,
    "flow.dense_width": 32,
    "flow.dense_couplings": 1,
    "guide.width": 8,
    "guide.steps": 200,
    "align.critic_width": 8,
    "align.steps": 100,
    "condition.width": 32,
    "condition.steps": 40,
    "eval.steps": 100,
    "eval.samples": 300,
}


@functools.cache
def domains():
    """(source images, labels, target images, labels): 8×8 UCI digits, the target as dark ink on paper."""
    digits = load_digits()
    keep = np.isin(digits.target, (0, 1, 7))
    images = (digits.images[keep, :, :, None] * 255 / 16).round().astype(np.uint8)
    labels = np.searchsorted((0, 1, 7), digits.target[keep])
    return images[::2], labels[::2], 255 - images[1::2], labels[1::2]


def write_domains(folder):
    """Writes source.npz and target.npz, and returns the flags that train on them with `SETTINGS`."""
    source, source_labels, target, target_labels = domains()
    np.savez(folder / "source.npz", images=source, labels=source_labels, class_names=CLASS_NAMES)
    np.savez(folder / "target.npz", images=target, labels=target_labels, class_names=CLASS_NAMES)
    settings = [f"--config.{key}={value}" for key, value in SETTINGS.items()]
    return [f"--source={folder / 'source.npz'}", f"--target={folder / 'target.npz'}", *settings]


def command(*arguments):
    return [sys.executable, "-m", "cdcgen_jax.main", *map(str, arguments)]


def cdcgen(*arguments, **environment):
    """Runs the command line in a process of its own."""
    return subprocess.run(command(*arguments), capture_output=True, text=True, env=os.environ | environment)
