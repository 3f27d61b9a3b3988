"""Which policies cover which namespaces."""

from typing import TypeAlias, TypeVar

from trimtab.api.limit_policy import LimitPolicy
from trimtab.api.quota_policy import QuotaPolicy
from trimtab.model.meta import NAME_LABEL, Namespace
from trimtab.state.picture import Picture

Policy: TypeAlias = LimitPolicy | QuotaPolicy
AnyPolicy = TypeVar("AnyPolicy", LimitPolicy, QuotaPolicy)


def namespace_labels(picture: Picture, name: str) -> dict[str, str]:
    """A namespace that the picture lacks still has the label that the API server gives to all."""
    namespace = picture.get(Namespace, "", name)
    return (namespace.labels if namespace else {}) | {NAME_LABEL: name}


def covers(picture: Picture, policy: Policy, namespace: str) -> bool:
    selector = policy.spec.namespace_selector.as_label_selector()
    return namespace not in picture.exempt_namespaces and selector.matches(namespace_labels(picture, namespace))


def policies_over(picture: Picture, of_type: type[AnyPolicy], namespace: str) -> list[AnyPolicy]:
    """In order of name, which is the order in which their defaults apply."""
    covering = (policy for policy in picture.all(of_type) if covers(picture, policy, namespace))
    return sorted(covering, key=lambda policy: policy.name)


def covered_namespaces(picture: Picture, policy: Policy) -> list[str]:
    return [namespace.name for namespace in picture.all(Namespace) if covers(picture, policy, namespace.name)]
