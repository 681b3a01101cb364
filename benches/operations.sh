#!/usr/bin/env bash
# Times the commands on many chats on MinIO and reports each one's peak memory, as a Markdown table.
#
#   scripts/servers.sh run benches/operations.sh [CHATS...]    (default: 1000 10000)
#
# CHATSNAP is a binary to measure in place of a fresh release build. rclone (or RCLONE) and aws
# are measured beside it when they are installed. Each figure is the median of RUNS runs (default
# 3). VERSIONED=1 turns versioning on. TASKS is a pattern for the tasks to time, of which copy is
# always one. It needs curl 7.75 or later, and /usr/bin/time.
set -euo pipefail
cd "$(dirname "$0")/.."
. scripts/common.sh

case ${CHATSNAP_TEST_MINIO:-} in
  http://127.0.0.1:*) export AWS_ENDPOINT_URL=$CHATSNAP_TEST_MINIO ;;
  *) die "run this under scripts/servers.sh run" ;;
esac
[ -x /usr/bin/time ] || die "this needs /usr/bin/time: apt install time"
if [ -z "${CHATSNAP:-}" ]; then
  cargo build --release --bin chatsnap
  CHATSNAP=${CARGO_TARGET_DIR:-target}/release/chatsnap
fi
RCLONE=${RCLONE:-rclone}
RUNS=${RUNS:-3}
[ $# -gt 0 ] || set -- 1000 10000
unset CHATSNAP_KMS_KEY_ID AWS_CA_BUNDLE

export RCLONE_CONFIG=/dev/null RCLONE_CONFIG_MINIO_TYPE=s3 RCLONE_CONFIG_MINIO_PROVIDER=Minio
export RCLONE_CONFIG_MINIO_ENV_AUTH=true RCLONE_CONFIG_MINIO_ENDPOINT=$AWS_ENDPOINT_URL

work=$(mktemp -d)
bucket=bench-$$-$RANDOM

# s3 METHOD PATH [CURL ARGUMENTS]
s3() {
  curl -fsS -o /dev/null -X "$1" "$AWS_ENDPOINT_URL/$2" "${@:3}" \
    --aws-sigv4 "aws:amz:$AWS_REGION:s3" --user "$AWS_ACCESS_KEY_ID:$AWS_SECRET_ACCESS_KEY" \
    -H 'x-amz-content-sha256: UNSIGNED-PAYLOAD'
}

clean_up() {
  rm -rf "$work"
  s3 DELETE "$bucket" -H 'x-minio-force-delete: true'
}

# generate CHATS FOLDER: version 1 documents of twelve messages, about 9 KB each.
generate() {
  mkdir "$2"
  awk -v chats="$1" -v folder="$2" 'BEGIN {
    srand(1)
    for (w = 0; w < 2000; w++)
      for (n = 2 + int(rand() * 7); n > 0; n--) word[w] = word[w] sprintf("%c", 97 + int(rand() * 26))
    for (c = 0; c < chats; c++) {
      file = sprintf("%s/chat-%06d.json.zst", folder, c)
      printf "{\"version\":1,\"savedAt\":1,\"messages\":[" > file
      for (m = 0; m < 12; m++) {
        text = c % 100 || m ? "" : "needle "
        for (n = 0; n < 110; n++) text = text word[int(rand() ^ 3 * 2000)] " "
        printf "%s{\"id\":\"m%d\",\"role\":\"%s\",\"parts\":[{\"type\":\"text\",\"text\":\"%s\"}]}",
          (m ? "," : ""), m, (m % 2 ? "assistant" : "user"), text > file
      }
      print "]}" > file
      close(file)
    }
  }'
}

# timed COMMAND...: prints its seconds and its peak resident memory in KiB.
timed() {
  if [ "$(uname)" = Darwin ]; then
    /usr/bin/time -l "$@" >"$work/out" 2>"$work/err" || die "$* failed: $(cat "$work/err")"
    awk '$2 == "real" { s = $1 } /maximum resident/ { print s, $1 / 1024 }' "$work/err"
  else
    /usr/bin/time -f '%e %M' "$@" >"$work/out" 2>"$work/err" || die "$* failed: $(cat "$work/err")"
    tail -n 1 "$work/err"
  fi
}

median() { cut -d ' ' -f "$1" "$work/runs" | sort -n | sed -n "$(((RUNS + 1) / 2))p"; }

wanted() { [[ $1 == "copy to a bucket" || $1 =~ ${TASKS:-.} ]]; }

# measure TASK TOOL COMMAND...: each {run} becomes the run's number, for a fresh destination.
measure() {
  local task=$1 tool=$2 run argument command
  shift 2
  if ! have "$1" || ! wanted "$task"; then return 0; fi
  for run in $(seq "$RUNS"); do
    command=()
    for argument; do command+=("${argument//\{run\}/$run}"); done
    timed "${command[@]}"
  done >"$work/runs"
  echo "| $task | $tool | $chats | $(median 1) | $(($(median 2 | cut -d . -f 1) / 1024)) |"
}

# A run that skipped its work would look fast.
expect() {
  wanted "$1" || return 0
  grep -q "$2" <(tr -d , <"$work/err") || die "expected '$2' in: $(cat "$work/err")"
}

s3 PUT "$bucket"
trap clean_up EXIT
if [ "${VERSIONED:-}" = 1 ]; then
  s3 PUT "$bucket?versioning=" \
    -d '<VersioningConfiguration><Status>Enabled</Status></VersioningConfiguration>'
fi

echo '| Task | Tool | Chats | Seconds | Peak MiB |'
echo '|---|---|--:|--:|--:|'
for chats; do
  root=$bucket/$chats
  blobs=$work/blobs-$chats
  generate "$chats" "$work/documents-$chats"
  "$CHATSNAP" copy --url "$work/documents-$chats" --to "$blobs"

  # chatsnap has 16 chats in hand at once. rclone is given as many, and spared its extra requests.
  measure 'copy to a bucket' chatsnap "$CHATSNAP" copy --url "$blobs" --to "s3://$root/chats-{run}"
  expect 'copy to a bucket' "Copied $chats chat"
  measure 'copy to a bucket' rclone "$RCLONE" copy --transfers 16 --s3-no-head \
    --s3-no-check-bucket "$blobs" "minio:$root/rclone-{run}"
  measure 'copy to a bucket' aws aws s3 sync --quiet "$blobs" "s3://$root/aws-{run}"

  measure 'copy again' chatsnap "$CHATSNAP" copy --url "$blobs" --to "s3://$root/chats-1"
  expect 'copy again' "$chats chat.* there already"
  measure 'copy again' rclone "$RCLONE" copy --checksum "$blobs" "minio:$root/rclone-1"
  measure 'copy again' aws aws s3 sync --quiet "$blobs" "s3://$root/aws-1"

  if wanted 'sync again'; then
    "$CHATSNAP" sync --yes --url "s3://$root/chats-1" --to "s3://$root/synced"
  fi
  measure 'sync again' chatsnap "$CHATSNAP" sync --yes --url "s3://$root/chats-1" \
    --to "s3://$root/synced"
  expect 'sync again' "$chats chat.* there already"
  # Both hold the same bytes, as a sync by rclone would have left them.
  if have "$RCLONE" && wanted 'sync again'; then
    "$RCLONE" copy --transfers 16 --s3-no-head --s3-no-check-bucket "minio:$root/rclone-1" \
      "minio:$root/rclone-synced"
  fi
  measure 'sync again' rclone "$RCLONE" sync --checksum "minio:$root/rclone-1" \
    "minio:$root/rclone-synced"

  "$CHATSNAP" export --all --url "$blobs" >"$work/lines.jsonl"
  measure 'import --all' chatsnap "$CHATSNAP" import --all "$work/lines.jsonl" \
    --url "s3://$root/imported-{run}"
  expect 'import --all' "Imported $chats chat"

  measure 'export --all' chatsnap "$CHATSNAP" export --all --url "s3://$root/chats-1"
  expect 'export --all' "Exported $chats chat"
  measure 'export --all' rclone "$RCLONE" copy --transfers 16 --s3-no-head-object \
    --use-server-modtime "minio:$root/rclone-1" "$work/fetched-$chats-{run}"
  measure grep chatsnap "$CHATSNAP" grep needle --url "s3://$root/chats-1"
  expect grep "of $chats chat"
  measure du chatsnap "$CHATSNAP" du --url "s3://$root/chats-1"
  expect du "in $chats chat"

  measure ls chatsnap "$CHATSNAP" ls --url "s3://$root/chats-1"
  ! wanted ls || [ "$(wc -l <"$work/out")" -eq "$chats" ] || die "ls did not list $chats chats"
  measure ls rclone "$RCLONE" lsl --use-server-modtime "minio:$root/chats-1"
  measure ls aws aws s3 ls "s3://$root/chats-1/"

  measure verify chatsnap "$CHATSNAP" verify --url "s3://$root/chats-1"
  expect verify "Verified $chats chat"

  # Retention counts in whole seconds.
  sleep 1
  measure prune chatsnap "$CHATSNAP" prune --older-than 0s --yes --url "s3://$root/chats-{run}"
  expect prune "Erased $chats chat"
done
