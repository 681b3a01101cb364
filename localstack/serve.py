"""Runs LocalStack on loopback only. Started by start.sh, which sets its environment."""

from functools import partial

from twisted.internet import endpoints

# LocalStack's Twisted server drops the host in GATEWAY_LISTEN and binds 0.0.0.0.
endpoints.TCP4ServerEndpoint = partial(endpoints.TCP4ServerEndpoint, interface="127.0.0.1")

from localstack.utils.aws import aws_stack

# S3 looks up "s3.$LOCALSTACK_HOST" in DNS unless the answer is already cached.
aws_stack.CACHE_S3_HOSTNAME_DNS_STATUS = False

from localstack.runtime.main import main

main()
