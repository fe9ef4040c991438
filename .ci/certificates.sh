# shellcheck shell=bash
# For the scripts in servers/ that offer TLS.

# certificates FOLDER makes a new authority, ca.pem, and has it sign server.pem for 127.0.0.1 and client.pem for a user
# named certified. Each has its key beside it, as in server.key.
certificates() {
  local request=(openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 30)
  local signed=(-CA "$1/ca.pem" -CAkey "$1/ca.key" -addext basicConstraints=CA:FALSE)
  mkdir "$1"
  "${request[@]}" -subj /CN=authority -out "$1/ca.pem" -keyout "$1/ca.key"
  "${request[@]}" "${signed[@]}" -subj /CN=server -addext subjectAltName=IP:127.0.0.1 \
    -out "$1/server.pem" -keyout "$1/server.key"
  "${request[@]}" "${signed[@]}" -subj /CN=certified -out "$1/client.pem" -keyout "$1/client.key"
}
