#!/usr/bin/env bash
# Trains under Slurm with one task a GPU, and requeues itself until the run has finished:
#   sbatch --nodes=2 --ntasks-per-node=4 --gres=gpu:4 launch/slurm.sh CDCGEN_FLAGS...
# `launch/slurm.sh --dry-run CDCGEN_FLAGS...` prints the command instead. `cdcgen` must be on PATH.
#SBATCH --job-name=cdcgen
#SBATCH --ntasks-per-node=1
#SBATCH --gres=gpu:1
#SBATCH --cpus-per-task=4
#SBATCH --time=01:00:00
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --signal=B:USR1@120
set -euo pipefail

dry_run=false
if [[ ${1-} == --dry-run ]]; then
  dry_run=true
  shift
fi
if (($# == 0)) || { ! $dry_run && [[ -z ${SLURM_JOB_ID-} ]]; }; then
  echo "Usage: sbatch [SBATCH_OPTIONS] launch/slurm.sh CDCGEN_FLAGS..." >&2
  exit 2
fi

command=(srun --kill-on-bad-exit=1 "--cpus-per-task=${SLURM_CPUS_PER_TASK:-4}" cdcgen "$@")
if [[ ${SLURM_NTASKS:-1} != 1 ]]; then command+=(--distributed); fi
if $dry_run; then
  printf '%q ' "${command[@]}"
  echo
  exit 0
fi

# Slurm warns only this shell of the time limit. scancel passes that on to the tasks, which save and exit.
out_of_time=false
trap 'out_of_time=true; scancel --signal=TERM "$SLURM_JOB_ID" || true' USR1

"${command[@]}" &
step=$!
while true; do
  status=0
  wait "$step" || status=$?
  kill -0 "$step" 2>/dev/null || break # A signal ends `wait` early.
done

if $out_of_time && ((status != 0)); then
  echo "Out of time. Requeueing job $SLURM_JOB_ID, which will resume."
  exec scontrol requeue "$SLURM_JOB_ID"
fi
exit "$status"
