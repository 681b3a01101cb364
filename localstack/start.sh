#!/usr/bin/env bash
set -euo pipefail

usage() {
  cat <<'USAGE'
Runs LocalStack's S3 in the foreground, on 127.0.0.1, without Docker.

  localstack/start.sh [PORT [DATA_DIR]]   install if needed, then serve (default port 4566)
  localstack/start.sh --install           only install, into .servers/tools

LocalStack needs Python 3.12 or later. Set LOCALSTACK_PYTHON to choose one; when none is
found, micromamba, mamba, conda or uv fetches it. Objects do not survive a restart.
USAGE
}

HERE=$(cd "$(dirname "$0")" && pwd)
ROOT=$(dirname "$HERE")
TOOLS=$ROOT/.servers/tools
VENV=$TOOLS/localstack
. "$ROOT/scripts/common.sh"

# The wheel says Python >= 3.10 but uses 3.12 syntax: on 3.11 it prints "Ready." and then
# answers every S3 request with 500. Debian ships ensurepip in a separate package.
suitable() {
  "$1" -c 'import sys, ensurepip; sys.exit(sys.version_info < (3, 12))' >/dev/null 2>&1
}

find_python() {
  local python
  if [ -n "${LOCALSTACK_PYTHON:-}" ]; then
    suitable "$LOCALSTACK_PYTHON" || die "LOCALSTACK_PYTHON is not Python 3.12 or later with venv"
    echo "$LOCALSTACK_PYTHON"
    return
  fi
  for python in "$TOOLS/python/bin/python" python3.13 python3.12 python3 \
    "${PYENV_ROOT:-${HOME:-}/.pyenv}"/versions/3.1{3,2}.*/bin/python; do
    if suitable "$python"; then
      echo "$python"
      return
    fi
  done
  if conda_install "$TOOLS/python" python=3.13; then
    echo "$TOOLS/python/bin/python"
  elif have uv && uv venv --quiet --python 3.13 "$TOOLS/python" >&2; then
    echo "$TOOLS/python/bin/python"
  else
    die "LocalStack needs Python 3.12 or later with venv: install it, or micromamba or uv to fetch it"
  fi
}

install() {
  local python
  if cmp -s "$HERE/requirements.txt" "$VENV/requirements.txt" && suitable "$VENV/bin/python"; then
    return
  fi
  python=$(find_python)
  say "Installing LocalStack"
  "$python" -m venv --clear "$VENV"
  "$VENV/bin/python" -m pip install --quiet --disable-pip-version-check --no-deps --no-compile \
    --requirement "$HERE/requirements.txt" >&2
  # Copied last, so that an interrupted install is done again.
  cp "$HERE/requirements.txt" "$VENV/requirements.txt"
}

serve() {
  local port=$1 data=$2
  mkdir -p "$data"
  # OVERRIDE_IN_DOCKER and DOCKER_BRIDGE_IP: where /.dockerenv exists, LocalStack would ping
  # the Docker bridge and write under /var/lib/localstack.
  # serve.py ignores its argument, which lets scripts/servers.sh recognise the process.
  exec env -i PATH="$PATH" HOME="$data" TMPDIR="$data" PYTHONUNBUFFERED=1 \
    SERVICES=s3 EAGER_SERVICE_LOADING=1 \
    GATEWAY_LISTEN="127.0.0.1:$port" LOCALSTACK_HOST="127.0.0.1:$port" \
    DISABLE_EVENTS=1 SKIP_SSL_CERT_DOWNLOAD=1 DNS_ADDRESS=0 AWS_EC2_METADATA_DISABLED=true \
    OVERRIDE_IN_DOCKER=0 DOCKER_BRIDGE_IP=127.0.0.1 DOCKER_CMD=false FILESYSTEM_ROOT="$data" \
    "$VENV/bin/python" "$HERE/serve.py" "$data"
}

case ${1:-4566} in
--install) install ;;
-h | --help) usage ;;
*[!0-9]*) usage >&2 && exit 2 ;;
*)
  install
  serve "${1:-4566}" "${2:-$ROOT/.servers/localstack-data}"
  ;;
esac
