# shellcheck shell=bash
# What the scripts in servers/ share. Each runs a throwaway server on loopback for the tests:
#
#   eval "$(.ci/servers/redis start)"
#   go test ./...
#   .ci/servers/redis stop
#
# `start` installs the server if need be, and prints the variables that lead the tests to it. WEIR_CI_CACHE is where
# servers are installed, and WEIR_CI_STATE the folder that remembers the running ones.
#
# A script sources this file, defines these functions, and ends with `main "$@"`:
#
#   install   installs it under $prefix, or from Debian; quick if that is done
#   launch    starts each of its processes with `spawn`, in the empty folder $dir
#   ready     succeeds once it answers, having called `provide` for each variable
#
# CI keeps every server running, but for those whose script has a comment that starts with "Heavy:". See tests.py.
set -euo pipefail

name=$(basename "$0")
cache=$(realpath -m "${WEIR_CI_CACHE:-$HOME/.cache/weir-ci}")
prefix=$cache/$name
link=${WEIR_CI_STATE:-$cache/running}/$name
dir=$(readlink "$link" || true)

die() { echo "$name: $*" >&2; exit 1; }

# from_debian PACKAGE... installs those that are missing.
from_debian() {
  local package missing=()
  for package; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}"
}

# from_conda NAME=VERSION... installs those under $prefix, unless the first is there.
from_conda() {
  compgen -G "$prefix/conda-meta/${1/=/-}*.json" >/dev/null && return
  type -P micromamba >/dev/null || die "needs micromamba"
  rm -rf "$prefix" # another version, or half of one
  micromamba create -y -q -p "$prefix" -c conda-forge "$@"
}

# from_maven FOLDER GROUP:ARTIFACT:VERSION... puts those jars, and all that they need, in $prefix/FOLDER.
# An argument -GROUP:ARTIFACT leaves that one out, and may have * for either part.
from_maven() {
  local folder=$prefix/$1 argument group artifact version exclusions='' dependencies=''
  shift
  [[ $(cat "$folder/wanted" 2>/dev/null) != "$*" ]] || return 0
  from_debian maven
  for argument; do
    IFS=: read -r group artifact <<<"${argument#-}"
    [[ $argument != -* ]] || exclusions+="<exclusion><groupId>$group</groupId><artifactId>$artifact</artifactId></exclusion>"
  done
  for argument; do
    IFS=: read -r group artifact version <<<"$argument"
    [[ $argument == -* ]] || dependencies+="<dependency><groupId>$group</groupId><artifactId>$artifact</artifactId>
      <version>$version</version><exclusions>$exclusions</exclusions></dependency>"
  done
  rm -rf "$folder"
  mkdir -p "$folder"
  echo "<project><modelVersion>4.0.0</modelVersion><groupId>weir</groupId><artifactId>$name</artifactId><version>1</version>
    <dependencies>$dependencies</dependencies></project>" >"$folder/pom.xml"
  MAVEN_OPTS=-XX:TieredStopAtLevel=1 mvn -q -B -f "$folder/pom.xml" -Dmaven.repo.local="$cache/maven" \
    -DoutputDirectory="$folder" -DincludeScope=runtime -Dmdep.prependGroupId \
    org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies
  echo "$*" >"$folder/wanted"
}

# java_8 installs Java 8 if need be, and prints its home. The older servers share it.
java_8() {
  local prefix=$cache/java-8
  mkdir -p "$cache"
  (flock 9 && from_conda openjdk=8) >&2 9>"$prefix.lock"
  echo "$prefix"
}

# unused_port prints a port that nothing is bound to, and that no server has been given. It lies above the ports of
# internal/testing/testserver, and below those that the system gives out, which may be taken while a server starts or restarts.
unused_port() {
  local given
  given=$(cat /var/tmp/weir-*/port.* 2>/dev/null || true)
  python3 - "$given" <<'END'
import random, socket, sys
for port in random.sample(range(28000, 32000), 4000):
    if str(port) in sys.argv[1].split():
        continue
    try:
        socket.socket().bind(("127.0.0.1", port))
    except OSError:
        continue
    print(port)
    break
else:
    sys.exit("no port is free")
END
}

# port LABEL prints a free port, and the same one again for as long as the server runs.
port() {
  # The lock keeps two servers that start together from choosing the same.
  [[ -f $dir/port.$1 ]] || (flock 9 && unused_port >"$dir/port.$1") 9</var/tmp
  cat "$dir/port.$1"
}

# spawn COMMAND... starts a process in a group of its own, which `stop` ends.
spawn() {
  setsid "$@" </dev/null >>"$dir/output" 2>&1 &
  echo "$! $(cut -d ' ' -f 22 "/proc/$!/stat")" >>"$dir/pids"
}

# provide VARIABLE VALUE
provide() { printf 'export %s=%q\n' "$1" "$2"; }

# living prints the server's processes. It checks their start times, because an id may have been given out again.
living() {
  local pid started
  [[ -f $dir/pids ]] || return 0
  while read -r pid started; do
    [[ $(awk '$3 != "Z" { print $22 }' "/proc/$pid/stat" 2>/dev/null) != "$started" ]] || echo "$pid"
  done <"$dir/pids"
}

start() {
  if [[ -z $(living) ]]; then
    stop
    install >&2
    dir=$(mktemp -d "/var/tmp/weir-$name.XXXXXX")
    chmod 755 "$dir"
    mkdir -p "$(dirname "$link")"
    ln -s "$dir" "$link"
    (cd "$dir" && launch) >&2
  fi
  local variables deadline=$((SECONDS + 300))
  while ((SECONDS < deadline)) && [[ -n $(living) ]]; do
    if variables=$(ready 2>/dev/null); then
      echo "$variables"
      return
    fi
    sleep 0.5
  done
  tail -n 40 "$dir/output" >&2
  stop
  die "the server did not start"
}

stop() {
  [[ -L $link ]] || return 0
  local pid
  for pid in $(living); do kill -KILL -- "-$pid"; done # its data is thrown away
  while [[ -n $(living) ]]; do sleep 0.1; done
  rm -rf "$dir" "$link"
}

main() {
  case ${1:-} in
    install | start | stop) "$1" ;;
    *) die "usage: $0 install|start|stop" ;;
  esac
}
