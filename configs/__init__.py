"""The presets. This folder is installed as `cdcgen_jax.presets`."""
