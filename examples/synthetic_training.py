"""Trains a scikit-learn classifier on synthetic images, and scores it on the real target.

cdcgen --config=quickstart
python examples/synthetic_training.py runs/quickstart
"""

import sys

import numpy as np
from sklearn.svm import SVC

import cdcgen_jax
from cdcgen_jax import data

model = cdcgen_jax.load(sys.argv[1])
labels = np.resize(np.arange(len(model.class_names)), 5000)
synthetic = model.sample(np.array(model.class_names)[labels], seed=0)
classifier = SVC().fit(synthetic.reshape(len(labels), -1) / 255, labels)

# The target's true labels serve only for this score.
target = data.open_target(model.config.target, data.DataOptions(), model.class_names)
train, test = target.load(target.native_shape)
real = test or train
accuracy = classifier.score(real.images.reshape(len(real.images), -1) / 255, real.labels)
print(f"Accuracy on {len(real.images)} real target images: {accuracy:.1%}")
