#!/usr/bin/env bash
# Trains on a Cloud TPU VM or pod, through a queued resource of the same name.
set -euo pipefail

usage() {
  cat >&2 <<'END'
Usage: TPU_NAME=NAME ZONE=ZONE launch/tpu_pod.sh [--dry-run] ACTION [CDCGEN_FLAGS...]
  create        request the TPU and wait until it is active
  install       build a wheel of this checkout and install it, with any DATA, on every worker
  run FLAGS     start cdcgen on every worker, in the background; needs --workdir=gs://...
  logs [N]      follow the output of worker N (0)
  resume FLAGS  create and install if the TPU was preempted or is missing, then run
  delete        delete the TPU and its request
Settings: PROJECT (gcloud's own), ACCELERATOR (v5litepod-16), RUNTIME (by accelerator), SPOT (1; 0 for on demand),
  DATA (a file or folder to copy into each worker's home), WHEEL (one to install instead), PYTHON (python3).
END
  exit 2
}

fail() {
  echo "Error: $1" >&2
  exit 2
}

# The words as one line that a POSIX shell reads back as the same words.
quoted() {
  local word escaped="'\\''"
  for word; do
    if [[ $word =~ ^[A-Za-z0-9_./:=,@+-]+$ ]]; then
      printf '%s ' "$word"
    else
      printf "'%s' " "${word//\'/$escaped}"
    fi
  done
}

call() {
  if $dry_run; then
    quoted "$@"
    echo
  else
    "$@"
  fi
}

tpus() {
  call gcloud compute tpus "$@" "--zone=$ZONE" ${PROJECT:+"--project=$PROJECT"}
}

on_workers() {
  tpus tpu-vm ssh "$TPU_NAME" "--worker=$1" "--command=$2"
}

# Empty if there is no such request. Unlike `describe`, `list` tells that apart from a failure of gcloud.
state() {
  tpus queued-resources list "--filter=name~/$TPU_NAME\$" '--format=value(state.state)'
}

runtime_for() {
  case $1 in
    v6e-*) echo v2-alpha-tpuv6e ;;
    v5p-*) echo v2-alpha-tpuv5 ;;
    v5litepod-*) echo v2-alpha-tpuv5-lite ;;
    v4-*) echo tpu-ubuntu2204-base ;;
    *) fail "No runtime is known for $1. Set RUNTIME." ;;
  esac
}

wait_until_active() {
  local now
  until $dry_run; do
    now=$(state)
    case $now in
      ACTIVE) return ;;
      FAILED | SUSPEND* | DELETING) fail "The request for $TPU_NAME is $now. Try resume, or another ZONE." ;;
    esac
    echo "$TPU_NAME is ${now:-not listed yet}."
    sleep "${POLL_SECONDS:-30}"
  done
}

create() {
  local accelerator=${ACCELERATOR:-v5litepod-16} runtime options
  runtime=${RUNTIME:-$(runtime_for "$accelerator")}
  options=("--node-id=$TPU_NAME" "--accelerator-type=$accelerator" "--runtime-version=$runtime")
  if [[ ${SPOT:-1} == 1 ]]; then options+=(--spot); fi
  tpus queued-resources create "$TPU_NAME" "${options[@]}"
  wait_until_active
}

install() {
  local wheel=${WHEEL-} checkout
  if [[ -z $wheel ]]; then
    checkout=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
    wheel=$checkout/dist/cdcgen_jax-$(sed -n 's/^version = //p' "$checkout/setup.cfg")-py3-none-any.whl
    call "${PYTHON:-python3}" -m pip wheel --quiet --no-deps "--wheel-dir=$checkout/dist" "$checkout"
  fi
  tpus tpu-vm scp "$wheel" "$TPU_NAME:" --worker=all
  if [[ -n ${DATA-} ]]; then tpus tpu-vm scp --recurse "$DATA" "$TPU_NAME:" --worker=all; fi
  # The workers' own Python may be too old, so uv brings one.
  on_workers all "python3 -m pip install --quiet --upgrade --target=cdcgen-uv uv \
&& cdcgen-uv/bin/uv venv --quiet --clear --python=3.12 cdcgen-venv \
&& cdcgen-uv/bin/uv pip install --quiet --python=cdcgen-venv $(quoted "./${wheel##*/}[tpu,gcs]")"
}

need_bucket() {
  local flag previous=
  for flag; do
    if [[ $flag == --workdir=gs://* || ($previous == --workdir && $flag == gs://*) ]]; then return; fi
    previous=$flag
  done
  fail "Give --workdir=gs://BUCKET/RUN: the workers share no disk, and preemption erases theirs."
}

# flock leaves a worker alone whose job is still running.
run() {
  on_workers all "nohup flock --nonblock cdcgen.lock cdcgen-venv/bin/cdcgen $(quoted "$@" --distributed)\
>>cdcgen.log 2>&1 </dev/null &"
}

delete() {
  tpus queued-resources delete "$TPU_NAME" --force --quiet
}

resume() {
  local now=SUSPENDED # A dry run shows the way back from a preemption.
  if ! $dry_run; then now=$(state); fi
  while [[ $now == SUSPENDING || $now == DELETING ]]; do
    sleep "${POLL_SECONDS:-30}"
    now=$(state)
  done
  case $now in
    ACTIVE) ;;
    SUSPENDED | FAILED) delete; create; install ;;
    "") create; install ;;
    *) wait_until_active; install ;;
  esac
  run "$@"
}

dry_run=false
if [[ ${1-} == --dry-run ]]; then
  dry_run=true
  shift
fi
[[ $# -ge 1 && -n ${TPU_NAME-} && -n ${ZONE-} ]] || usage
[[ $TPU_NAME =~ ^[a-z][a-z0-9-]*$ ]] || fail "TPU_NAME takes lower-case letters, digits and hyphens."
action=$1
shift
case $action in
  create | install | delete)
    (($# == 0)) || usage
    "$action"
    ;;
  run | resume)
    need_bucket "$@"
    "$action" "$@"
    ;;
  logs) on_workers "${1:-0}" "tail --lines=100 --follow=name cdcgen.log" ;;
  *) usage ;;
esac
