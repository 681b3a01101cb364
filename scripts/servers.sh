#!/usr/bin/env bash
set -euo pipefail

usage() {
  cat <<'USAGE'
Runs MinIO, LocalStack and SeaweedFS for the tests, on free ports of 127.0.0.1, without Docker.

  scripts/servers.sh start        install if needed, and leave the servers running
  scripts/servers.sh stop         stop them and remove their data
  scripts/servers.sh env          print their environment: eval "$(scripts/servers.sh env)"
  scripts/servers.sh run CMD...   run CMD in that environment; a server that is not already
                                  running is started for this command alone

Right after the verb, `--only minio`, `localstack` or `seaweedfs` leaves the others out.
`--available` leaves out those that cannot be installed, and names them in CHATSNAP_TEST_SKIPPED.
Programs, logs and data are kept in .servers/.
USAGE
}

ROOT=$(cd "$(dirname "$0")/.." && pwd -P)
STATE=$ROOT/.servers
. "$ROOT/scripts/common.sh"

# Public test values, repeated in tests/support/server.rs and localstack/compose.yaml.
ACCESS_KEY=chatsnap-test
SECRET_KEY=chatsnap-test-secret
KMS_KEY=chatsnap-test:Y2hhdHNuYXAtdGVzdC1rZXktbm90LWEtc2VjcmV0ISE=

ALL="minio localstack seaweedfs"
SERVERS=$ALL
SKIPPED=
MINIO=
WEED=
# Where `run` keeps the servers that it starts, so that no other command comes to rely on them.
PRIVATE=

# Each server has a directory, DIR below, that holds its pid, url, log and data.

# running DIR: true only while the pid is still that server, since pids are reused.
running() {
  [ -f "$1/pid" ] && [[ $(ps -ww -o args= -p "$(cat "$1/pid")") == *" $1/data"* ]]
}

free_port() {
  if have perl; then
    perl -MIO::Socket::INET -e \
      'print IO::Socket::INET->new(LocalAddr => "127.0.0.1", Listen => 1)->sockport'
  else
    python3 -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])'
  fi
}

fetch() { curl --fail --silent --noproxy '*' --max-time 5 "$1"; }

install_minio() {
  MINIO=$(command -v minio) && return
  MINIO=$STATE/tools/minio/bin/minio
  [ -x "$MINIO" ] || conda_install "$STATE/tools/minio" minio-server=2025.01.20.14.49.07 ||
    die "could not get MinIO: put minio on the PATH, or micromamba, mamba or conda to fetch it"
}

install_seaweedfs() {
  WEED=$(command -v weed) && return
  WEED=$STATE/tools/seaweedfs/bin/weed
  [ -x "$WEED" ] || conda_install "$STATE/tools/seaweedfs" seaweedfs=4.18 ||
    die "could not get SeaweedFS: put weed on the PATH, or micromamba, mamba or conda to fetch it"
}

install_localstack() { "$ROOT/localstack/start.sh" --install; }

# exec_SERVER DIR PORT [WRAPPER]
exec_minio() {
  exec ${3:+"$3"} env -i PATH="$PATH" HOME="$1/data" MINIO_UPDATE=off MINIO_BROWSER=off \
    MINIO_ROOT_USER="$ACCESS_KEY" MINIO_ROOT_PASSWORD="$SECRET_KEY" MINIO_KMS_SECRET_KEY="$KMS_KEY" \
    "$MINIO" server --address "127.0.0.1:$2" "$1/data/objects"
}

exec_localstack() { exec ${3:+"$3"} "$ROOT/localstack/start.sh" "$2" "$1/data"; }

exec_seaweedfs() {
  local part ports=()
  for part in master volume filer; do ports+=("-$part.port=$(free_port)"); done
  for part in master volume filer s3; do ports+=("-$part.port.grpc=$(free_port)"); done
  cd "$1/data"
  exec ${3:+"$3"} env -i PATH="$PATH" HOME="$1/data" \
    AWS_ACCESS_KEY_ID="$ACCESS_KEY" AWS_SECRET_ACCESS_KEY="$SECRET_KEY" \
    "$WEED" -logtostderr server -dir "$1/data" -ip=127.0.0.1 -ip.bind=127.0.0.1 "${ports[@]}" \
    -master.telemetry=false -master.volumeSizeLimitMB=64 -volume.max=1000 -volume.preStopSeconds=0 \
    -s3 -s3.port="$2" -s3.port.iceberg=0 -s3.localSocket=s3.sock -filer.localSocket=filer.sock
}

# ready_SERVER DIR. The log comes first: it shows that the port is this server's.
ready_minio() {
  grep -q 'API: ' "$1/log" && fetch "$(cat "$1/url")/minio/health/cluster" >/dev/null
}

ready_localstack() {
  grep -q '^Ready\.' "$1/log" &&
    [[ $(fetch "$(cat "$1/url")/_localstack/health") == *'"s3": "running"'* ]]
}

ready_seaweedfs() {
  grep -q 'Start Seaweed S3 API Server' "$1/log" && fetch "$(cat "$1/url")/status" >/dev/null
}

# start_server SERVER DIR [WRAPPER]
start_server() {
  local server=$1 dir=$2 port pid deadline
  "install_$server"
  rm -rf "$dir"
  mkdir -p "$dir/data"
  port=$(free_port)
  echo "http://127.0.0.1:$port" >"$dir/url"
  : >"$dir/log"
  "exec_$server" "$dir" "$port" "${3:-}" >>"$dir/log" 2>&1 </dev/null &
  pid=$!
  echo "$pid" >"$dir/pid"
  disown "$pid"
  deadline=$((SECONDS + 180))
  until "ready_$server" "$dir"; do
    if ! kill -0 "$pid" 2>/dev/null || [ "$SECONDS" -ge "$deadline" ]; then
      tail -n 30 "$dir/log" >&2
      stop_server "$dir"
      die "$server did not start; the end of its log is above"
    fi
    sleep 0.2
  done
}

# stop_server DIR
stop_server() {
  local deadline=$((SECONDS + 5))
  if running "$1"; then kill "$(cat "$1/pid")" 2>/dev/null || true; fi
  while running "$1"; do
    if [ "$SECONDS" -ge "$deadline" ]; then kill -9 "$(cat "$1/pid")" 2>/dev/null || true; fi
    sleep 0.1
  done
  rm -rf "$1/pid" "$1/url" "$1/data"
}

# stop_private DIR
stop_private() {
  local server
  for server in $ALL; do stop_server "$1/$server"; done
  rm -rf "$1"
}

# url_of SERVER: prints nothing when it is left out or not running.
url_of() {
  local parent
  [[ $SERVERS == *$1* ]] || return 0
  for parent in ${PRIVATE:+"$PRIVATE"} "$STATE"; do
    if running "$parent/$1"; then
      cat "$parent/$1/url"
      return
    fi
  done
}

print_env() {
  local minio localstack seaweedfs
  minio=$(url_of minio)
  localstack=$(url_of localstack)
  seaweedfs=$(url_of seaweedfs)
  [ -n "$minio$localstack$seaweedfs$SKIPPED" ] || die "no server is running: use scripts/servers.sh start"
  # Nothing of the user's own set-up may lead a test to a real account.
  cat <<ENV
unset CHATSNAP_URL CHATSNAP_TEST_MINIO CHATSNAP_TEST_LOCALSTACK CHATSNAP_TEST_SEAWEEDFS
unset AWS_PROFILE AWS_DEFAULT_PROFILE AWS_SESSION_TOKEN AWS_SECURITY_TOKEN
unset AWS_ROLE_ARN AWS_WEB_IDENTITY_TOKEN_FILE
unset AWS_CONTAINER_CREDENTIALS_FULL_URI AWS_CONTAINER_CREDENTIALS_RELATIVE_URI
unset AWS_ENDPOINT_URL_S3 AWS_IGNORE_CONFIGURED_ENDPOINT_URLS
unset AWS_USE_FIPS_ENDPOINT AWS_USE_DUALSTACK_ENDPOINT
export AWS_CONFIG_FILE=/dev/null
export AWS_SHARED_CREDENTIALS_FILE=/dev/null
export AWS_EC2_METADATA_DISABLED=true
export AWS_ACCESS_KEY_ID=$ACCESS_KEY
export AWS_SECRET_ACCESS_KEY=$SECRET_KEY
export AWS_REGION=us-east-1
export AWS_DEFAULT_REGION=us-east-1
export AWS_ENDPOINT_URL=${minio:-${localstack:-${seaweedfs:-http://127.0.0.1:1}}}
export CHATSNAP_TEST_SKIPPED="$SKIPPED"
ENV
  if [ -n "$minio" ]; then echo "export CHATSNAP_TEST_MINIO=$minio"; fi
  if [ -n "$localstack" ]; then echo "export CHATSNAP_TEST_LOCALSTACK=$localstack"; fi
  if [ -n "$seaweedfs" ]; then echo "export CHATSNAP_TEST_SEAWEEDFS=$seaweedfs"; fi
}

start() {
  local server detach=nohup
  if have setsid; then detach=setsid; fi
  for server in $SERVERS; do
    running "$STATE/$server" || start_server "$server" "$STATE/$server" "$detach"
    say "$server: $(url_of "$server")"
  done
}

stop() {
  local server dir
  for server in $SERVERS; do stop_server "$STATE/$server"; done
  # A `run` that was killed outright leaves its servers behind.
  for dir in "$STATE"/run.*; do
    if [ -d "$dir" ] && ! kill -0 "${dir##*.}" 2>/dev/null; then stop_private "$dir"; fi
  done
}

run() {
  local server exports
  PRIVATE=$STATE/run.$$
  trap 'stop_private "$PRIVATE"' EXIT
  trap 'exit 129' HUP
  trap 'exit 130' INT
  trap 'exit 143' TERM
  for server in $SERVERS; do
    running "$STATE/$server" || start_server "$server" "$PRIVATE/$server"
  done
  exports=$(print_env)
  eval "$exports"
  # Through env, so that CMD is never taken for one of this script's functions.
  env "$@"
}

leave_out_unavailable() {
  local server
  SERVERS=
  for server in $ALL; do
    if running "$STATE/$server" || ("install_$server"); then
      SERVERS="$SERVERS $server"
    else
      say "Going on without $server"
      SKIPPED="${SKIPPED:+$SKIPPED }$server"
    fi
  done
}

for tool in curl ps; do have "$tool" || die "$tool is needed, and is not on the PATH"; done
verb=${1:-}
if [ $# -gt 0 ]; then shift; fi
if [ "${1:-}" = --only ]; then
  case ${2:-} in
  minio | localstack | seaweedfs) SERVERS=$2 ;;
  *) die "--only takes one of: $ALL" ;;
  esac
  shift 2
elif [ "${1:-}" = --available ]; then
  leave_out_unavailable
  shift
fi

case $verb:$# in
start:0) start ;;
stop:0) stop ;;
env:0) print_env ;;
run:[1-9]*) run "$@" ;;
-h:0 | --help:0) usage ;;
*) usage >&2 && exit 2 ;;
esac
