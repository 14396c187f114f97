#!/usr/bin/env bash
# Runs cdcgen as several processes on this machine. They meet on loopback.
set -euo pipefail

usage() {
  cat >&2 <<'END'
Usage: launch/local.sh [--dry-run] [--gpus] PROCESSES CDCGEN_FLAGS...
  --dry-run  print the commands instead of running them
  --gpus     give process N only GPU N
PYTHON names the interpreter that has cdcgen_jax (python3), and PORT the port to meet at (a free one).
END
  exit 2
}

dry_run=false gpus=false
while [[ ${1-} == --* ]]; do
  case $1 in
    --dry-run) dry_run=true ;;
    --gpus) gpus=true ;;
    *) usage ;;
  esac
  shift
done
[[ $# -ge 2 && $1 =~ ^[1-9][0-9]*$ ]] || usage
count=$1
shift
python=${PYTHON:-python3}
port=${PORT:-$("$python" -c 'import socket as s; print(s.create_server(("127.0.0.1", 0)).getsockname()[1])')}

stop_all() {
  local pid
  for pid in $(jobs -pr); do kill -TERM "$pid" 2>/dev/null || true; done
}
trap stop_all INT TERM

pids=()
for ((index = 0; index < count; index++)); do
  command=("$python" -m cdcgen_jax.main "$@")
  command+=("--coordinator=127.0.0.1:$port" "--num_processes=$count" "--process_id=$index")
  if $gpus; then command=(env "JAX_LOCAL_DEVICE_IDS=$index" "${command[@]}"); fi
  if $dry_run; then
    printf '%q ' "${command[@]}"
    echo
  else
    "${command[@]}" &
    pids+=($!)
  fi
done

# The first failure gives the exit status, and stops the rest.
status=0
while ((${#pids[@]})); do
  sleep 0.2 || true
  for index in "${!pids[@]}"; do
    if kill -0 "${pids[index]}" 2>/dev/null; then continue; fi
    wait "${pids[index]}" || {
      ended=$?
      if ((status == 0)); then status=$ended; fi
      stop_all
    }
    unset 'pids[index]'
  done
done
exit "$status"
