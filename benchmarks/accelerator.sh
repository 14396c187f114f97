#!/usr/bin/env bash
# The tests that depend on the device, then the speed benchmark, on the first GPU or else on the CPU.
#
#   benchmarks/accelerator.sh [flags of benchmarks.speed]
#
# It needs the dev and peer extras, and cuda for a GPU. $PYTHON is the interpreter; results go to $OUT/speed.json.
set -euo pipefail
cd "$(dirname "$0")/.."
python=${PYTHON:-python3}
export CUDA_VISIBLE_DEVICES=${CUDA_VISIBLE_DEVICES-0} XLA_PYTHON_CLIENT_PREALLOCATE=false

shape=$("$python" -c 'from cdcgen_jax import planning; print("16x16x1" if planning.on_cpu() else "32x32x3")')

# Most of a test's time is compiling, so the groups run side by side. Nothing runs beside the benchmark.
jobs=()
for tests in tests/test_devices.py tests/models tests/training tests/inference; do
  "$python" -m pytest -q -p no:cacheprovider "$tests" &
  jobs+=($!)
done
status=0
for job in "${jobs[@]}"; do
  wait "$job" || status=1
done

"$python" -m benchmarks.speed --parts=peer,overhead --shapes="$shape" --seconds=1 \
  --out="${OUT:-build}/speed.json" "$@"
exit "$status"
