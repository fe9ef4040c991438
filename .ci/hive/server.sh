# shellcheck shell=bash
# What servers/hive and servers/hive-2 share: HiveServer2 with a Derby metastore in memory and tables on the local disk,
# and beside it Hive's JDBC driver behind JdbcGateway.
# shellcheck source=.ci/server.sh
source "$(dirname "${BASH_SOURCE[0]}")/../server.sh"

sources=$(realpath "$(dirname "${BASH_SOURCE[0]}")")

# launch_hive MAIN_CLASS SETTING=VALUE... starts the server and the gateway.
launch_hive() {
  local setting classes home main=$1
  home=$(java_8)
  # Some classes are in several jars, and Java would expand a * in the order of the disk.
  classes=$dir$(LC_ALL=C && printf ':%s' "$prefix"/lib/*.hive-exec-*.jar "$prefix"/lib/*.jar)
  local java=("$home/bin/java" -XX:+UseSerialGC -XX:TieredStopAtLevel=1 -Dfile.encoding=UTF-8 -Djava.io.tmpdir="$dir/tmp" -cp "$classes")
  shift
  mkdir tmp warehouse
  {
    echo '<configuration>'
    for setting in hive.server2.thrift.bind.host=127.0.0.1 "hive.server2.thrift.port=$(port thrift)" \
      hive.server2.enable.doAs=false hive.async.log.enabled=false hive.server2.logging.operation.enabled=false \
      'javax.jdo.option.ConnectionURL=jdbc:derby:memory:metastore;create=true' \
      datanucleus.schema.autoCreateAll=true hive.metastore.schema.verification=false \
      "hive.metastore.warehouse.dir=$dir/warehouse" "hive.exec.scratchdir=$dir/scratch" "hadoop.tmp.dir=$dir/tmp" \
      "mapreduce.jobtracker.staging.root.dir=$dir/staging" mapreduce.task.io.sort.mb=8 hive.exec.counters.pull.interval=50 "$@"; do
      echo "<property><name>${setting%%=*}</name><value>${setting#*=}</value></property>"
    done
    echo '</configuration>'
  } >hive-site.xml
  printf '%s\n' rootLogger.level=error rootLogger.appenderRef.out.ref=out appender.out.type=Console appender.out.name=out |
    tee log4j2.properties >hive-log4j2.properties
  "$home/bin/javac" -J-XX:TieredStopAtLevel=1 -Xlint:all,-path,-classfile -Werror -proc:none -cp "$classes" -d "$dir" "$sources"/*.java
  # The server's zone is neither UTC nor that of any test's job, so that a time which depends on it shows.
  LC_ALL=C.UTF-8 spawn "${java[@]}" -Xmx1g -Duser.timezone=America/New_York "$main"
  spawn "${java[@]}" -Xmx256m -Duser.timezone=UTC -Dsun.net.httpserver.nodelay=true JdbcGateway "$(port gateway)" \
    "jdbc:hive2://127.0.0.1:$(port thrift)/default?hive.resultset.use.unique.column.names=false"
}

# answers succeeds once a statement gets through the driver to the server.
answers() {
  (: <>"/dev/tcp/127.0.0.1/$(port thrift)") &&
    curl -sf --noproxy '*' --max-time 120 -o /dev/null -d 'SHOW TABLES' "127.0.0.1:$(port gateway)"
}
