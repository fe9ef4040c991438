# Calls between hosts, summed by the minute into Elasticsearch or OpenSearch. Each line from the socket is like
#
#   {"host": "10.0.0.1", "remote": "10.0.0.2", "callTimes": "3"}
#
# where callTimes is a number or a string.
batch: 60s
steps:
  - socket: {connect: "localhost:${PORT:-9999}", format: json}
  - sum: {of: callTimes, by: [host, remote], as: callTimes}
  - set:
      hostIp: host
      remoteIp: remote
      time: seconds(window_start)
  - select: [hostIp, remoteIp, callTimes, time]
  - elasticsearch:
      url: ${ELASTICSEARCH_URL:-http://localhost:9200}
      index: ${INDEX:-jsf_node_speed}
      type: infoType
