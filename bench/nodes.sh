# shellcheck shell=bash
# Shared by the benchmark scripts that start nodes. Source it after common.sh.
: "${scratch:?}"
WEIR_TOKEN=$(od -An -N16 -tx1 /dev/urandom | tr -d ' ')
export WEIR_TOKEN
declare -A pids=()
stop_nodes() {
  ((${#pids[@]} == 0)) || kill "${pids[@]}" 2>/dev/null || true
  wait
  pids=()
}
trap 'stop_nodes; rm -rf "$scratch"' EXIT

nats() { echo "127.0.0.1:2422$1"; }
api() { echo "http://127.0.0.1:$((24040 + $1))"; }
since() { awk -v from="$1" -v to="$EPOCHREALTIME" 'BEGIN { printf "%.2f", to - from }'; }

# start N CORES FLAG... starts node N on those cores, and returns when it has joined, unless NO_WAIT is set.
start() {
  taskset -c "$2" "$WEIR" node --name "n$1" --data "$scratch/n$1" --http "127.0.0.1:$((24040 + $1))" "${@:3}" 2>>"$scratch/log" &
  pids[$1]=$!
  [[ -n ${NO_WAIT:-} ]] || await_health "$1"
}

await_health() {
  for _ in $(seq 1200); do
    curl -sf -o /dev/null "$(api "$1")/healthz" && return
    sleep 0.05
  done
  die "node $1 did not join: $(tail -n 5 "$scratch/log")"
}

# metric N NAME prints the sum of node N's samples whose lines start with NAME.
metric() {
  curl -sf -H "Authorization: Bearer $WEIR_TOKEN" "$(api "$1")/metrics" |
    awk -v name="$2" 'index($0, name) == 1 { sum += $NF } END { printf "%.0f", sum }'
}
