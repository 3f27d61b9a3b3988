"""The API server's own record of what the operator's service account asked of it."""

import json
from dataclasses import replace

import yaml

from tests.harness.operator import ACCOUNT, NAMESPACE

POLICY = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "omitStages": ["RequestReceived"],
    "rules": [{"level": "Metadata", "users": [f"system:serviceaccount:{NAMESPACE}:{ACCOUNT}"]}],
}


def audited(components, log):
    """The same components, with an API server that writes that record to the file."""
    policy = log.with_suffix(".policy")
    policy.write_text(yaml.safe_dump(POLICY))
    flags = (f"--audit-policy-file={policy}", f"--audit-log-path={log}")
    return replace(components, api_server_flags=(*components.api_server_flags, *flags))


def requests_in(log):
    """Its entries. A server that is writing, or was killed, leaves the last line unfinished."""
    return [json.loads(line) for line in log.read_text().split("\n")[:-1]]
