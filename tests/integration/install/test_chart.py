"""The Helm chart, rendered by the real Helm."""

import os
import re

import pytest
import yaml

from tests.harness.helm import CHART, helm
from tests.harness.kind import run
from tests.harness.operator import BASE_MANIFESTS, NAMESPACE
from trimtab.sandbox.programs import KUBERNETES, fetch


def objects_in(text):
    return {(each["kind"], each["metadata"]["name"]): each for each in yaml.load_all(text, yaml.CSafeLoader) if each}


def chart(*flags, namespace=NAMESPACE):
    flags = (f"--namespace={namespace}", "--kube-version=1.34.0", "--include-crds", *flags)
    return objects_in(helm("template", "trimtab", CHART, *flags))


def kustomized(folder):
    objects = objects_in(run(fetch(KUBERNETES) / "kubectl", "kustomize", folder))
    del objects["Namespace", NAMESPACE]  # Helm makes it, with --create-namespace.
    return objects


def test_with_its_default_values_it_equals_the_base_manifests():
    assert chart() == kustomized(BASE_MANIFESTS)


def test_it_closes_the_webhook_port_as_the_manuals_kustomization_does(tmp_path):
    manual = (BASE_MANIFESTS.parents[1] / "docs" / "security.md").read_text()
    [shown] = re.findall(r"```yaml\n(# kustomization.yaml\n.*?)```", manual, re.DOTALL)
    checkout = os.path.relpath(BASE_MANIFESTS.parents[1], tmp_path)
    (tmp_path / "kustomization.yaml").write_text(shown.replace("path/to/trimtab", checkout))
    closed = chart(
        "--set=webhookNetworkPolicy.enabled=true,webhookNetworkPolicy.apiServerCIDRs={192.0.2.0/24}",
        "--set=webhookClientCA.configMap=trimtab-client-ca",
    )
    assert closed == kustomized(tmp_path)
    assert closed["NetworkPolicy", "trimtab"]["spec"]["ingress"][0]["from"][-1] == {"ipBlock": {"cidr": "192.0.2.0/24"}}


def test_it_installs_into_any_namespace():
    objects = chart(namespace="2024")
    assert NAMESPACE not in yaml.safe_dump([each for (kind, _), each in objects.items() if "Definition" not in kind])
    assert objects["Deployment", "trimtab"]["metadata"]["namespace"] == "2024"


def test_values_reach_the_deployment_and_settings_become_variables(tmp_path):
    values = {
        "image": {"repository": "example.com/trimtab", "tag": "1.2"},
        "replicas": 3,
        "settings": {"exempt-namespaces": ["a", "b"], "max-nodes-total": 1000000, "prometheus-url": "http://p: #x"},
        "tolerations": [{"operator": "Exists"}],
        "volumes": [{"name": "token", "secret": {"secretName": "token"}}],
    }
    (tmp_path / "values.yaml").write_text(yaml.safe_dump(values))
    spec = chart(f"--values={tmp_path / 'values.yaml'}")["Deployment", "trimtab"]["spec"]
    pod = spec["template"]["spec"]
    assert (spec["replicas"], pod["containers"][0]["image"]) == (3, "example.com/trimtab:1.2")
    assert (pod["tolerations"], [each["name"] for each in pod["volumes"]]) == (values["tolerations"], ["tmp", "token"])
    assert pod["containers"][0]["env"][-3:] == [
        {"name": "TRIMTAB_EXEMPT_NAMESPACES", "value": "a,b"},
        {"name": "TRIMTAB_MAX_NODES_TOTAL", "value": "1000000"},
        {"name": "TRIMTAB_PROMETHEUS_URL", "value": "http://p: #x"},
    ]


def test_a_misspelt_value_is_refused():
    with pytest.raises(AssertionError, match=r"(?s)schema.*replicaCount"):
        chart("--set=replicaCount=3")
