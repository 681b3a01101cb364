# The test servers, for those who prefer Docker to scripts/servers.sh:
#
#   docker compose -f localstack/compose.yaml up --detach --wait
#   export CHATSNAP_TEST_LOCALSTACK=http://127.0.0.1:4566 CHATSNAP_TEST_MINIO=http://127.0.0.1:9000
#   cargo test -- --include-ignored --skip seaweedfs
#
# The keys below are public test values, the same as in scripts/servers.sh.
name: chatsnap

services:
  localstack:
    # The last tag that needs no token.
    image: localstack/localstack:4.14.0
    environment:
      SERVICES: s3
      EAGER_SERVICE_LOADING: "1"
      DISABLE_EVENTS: "1"
      SKIP_SSL_CERT_DOWNLOAD: "1"
    ports:
      - "127.0.0.1:4566:4566"

  minio:
    # Docker Hub no longer has it.
    image: quay.io/minio/minio:RELEASE.2025-01-20T14-49-07Z
    command: server /data
    environment:
      MINIO_ROOT_USER: chatsnap-test
      MINIO_ROOT_PASSWORD: chatsnap-test-secret
      MINIO_KMS_SECRET_KEY: chatsnap-test:Y2hhdHNuYXAtdGVzdC1rZXktbm90LWEtc2VjcmV0ISE=
      MINIO_UPDATE: "off"
      MINIO_BROWSER: "off"
    healthcheck:
      test: [CMD, mc, ready, local]
      interval: 2s
      retries: 30
    ports:
      - "127.0.0.1:9000:9000"
