# shellcheck shell=bash
# What the scripts for Flume's versions share. Each lists its artifacts, and provides the program $prefix/agent, which
# takes the arguments of `flume-ng agent`.
# shellcheck source=.ci/server.sh
source "$(dirname "${BASH_SOURCE[0]}")/server.sh"

artifacts=()

install() {
  from_maven jars "${artifacts[@]}"
  # Netty sizes its pool by the processors, so their number is the same on every machine.
  local java=("$(java_8)/bin/java" -Xmx384m -XX:+UseSerialGC -XX:TieredStopAtLevel=1 -XX:ActiveProcessorCount=2 -Xverify:none
    -cp "$prefix/jars/*" org.apache.flume.node.Application)
  printf '#!/usr/bin/env bash\nexec %s "$@"\n' "${java[*]@Q}" >"$prefix/agent"
  chmod +x "$prefix/agent"
}

start() {
  install >&2
  ready
}
