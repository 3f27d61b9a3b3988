"""The API server's own record of what the operator's service account asked of it."""

import json
import os
import secrets
from dataclasses import replace
from pathlib import Path

import yaml

from tests.harness.operator import ACCOUNT, NAMESPACE

USER = f"system:serviceaccount:{NAMESPACE}:{ACCOUNT}"
_POLICY = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "omitStages": ["RequestReceived"],
    "rules": [
        {"level": "Metadata", "users": [USER]},
        # What is asked of a kubelet shows only as the kubelet's question whether it is allowed.
        {"level": "RequestResponse", "resources": [{"group": "authorization.k8s.io"}], "userGroups": ["system:nodes"]},
    ],
}


def wanted_log():
    """A new file in AUDIT_FOLDER, if `make rights` has set that."""
    folder = os.environ.get("AUDIT_FOLDER")
    return folder and Path(folder).absolute() / f"{secrets.token_hex(4)}.log"


def audited(components, log):
    """The same components, with an API server that writes that record to the file, if there is one."""
    flags = [f"--{name}={value}" for name, value in _prepare(log).items()] if log else []
    return replace(components, api_server_flags=(*components.api_server_flags, *flags))


def audit_kind(config, log):
    """Changes a kind cluster's config likewise."""
    folder = str(log.parent)
    volume = {"name": "audit", "hostPath": folder, "mountPath": folder}
    patch = {"kind": "ClusterConfiguration", "apiServer": {"extraArgs": _prepare(log), "extraVolumes": [volume]}}
    config["nodes"][0]["extraMounts"].append({"hostPath": folder, "containerPath": folder})
    config["nodes"][0]["kubeadmConfigPatches"].append(yaml.safe_dump(patch))


def requests_in(log):
    """Its entries. A server that is writing, or was killed, leaves the last line unfinished."""
    return [json.loads(line) for line in log.read_text().split("\n")[:-1]]


def _prepare(log):
    log.touch()  # Or kind's API server would make one that only root can read.
    log.with_suffix(".policy").write_text(yaml.safe_dump(_POLICY))
    return {"audit-policy-file": str(log.with_suffix(".policy")), "audit-log-path": str(log)}
