# shellcheck shell=bash
# Shared by the benchmark scripts. Sourcing it makes $scratch, which is removed on exit.
set -euo pipefail
export LC_ALL=C.UTF-8

bench=$(dirname "$(realpath "${BASH_SOURCE[0]}")")
home=$(realpath -m "${WEIR_BENCH_HOME:-$HOME/.cache/weir-bench}")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

die() { echo "${0##*/}: $*" >&2; exit 2; }

need_workload() { [[ $1 =~ ^(words|calls|sliding|keys)$ ]] || die "unknown workload: $1"; }

# need_weir exports WEIR, building this checkout unless it already names a binary.
need_weir() {
  if [[ -z ${WEIR:-} ]]; then
    WEIR=$scratch/weir
    go -C "$bench/.." build -o "$WEIR" ./cmd/weir
  fi
  type -P "$WEIR" >/dev/null || die "WEIR names no program: $WEIR"
  export WEIR
}

# generate WORKLOAD prints the folder of its data, which it writes if it is not there yet.
generate() {
  local scale=${WEIR_BENCH_SCALE:-1} version dir
  version=$(cat "$bench"/gen/*.go | sha256sum | cut -c 1-8)
  dir=$home/data/$1-$scale-$version
  if [[ ! -d $dir ]]; then
    go -C "$bench" run ./gen "$1" -scale "$scale" -out "$dir.tmp" >&2 || die "could not generate $1"
    mv "$dir.tmp" "$dir"
  fi
  echo "$dir"
}

# check OUTPUT_DIR DATA_DIR succeeds if the output is the right answer.
check() {
  # Batch folders and part files are numbered, so version order is the order of writing.
  find "$1" -type f -name 'part-*' -print0 | sort -zV | xargs -0r cat | go -C "$bench" run ./check "$2/expected.tsv"
}
