"""The speed benchmark, one module a part. `python -m benchmarks.speed --help` describes it."""
