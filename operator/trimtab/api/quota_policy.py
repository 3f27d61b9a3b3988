"""QuotaPolicy: one ResourceQuota shared by many namespaces."""

from typing import Annotated, ClassVar, Literal, TypeAlias

from trimtab.api.decisions import Decisions
from trimtab.api.policy import LONGEST_POLICY_NAME, PolicySpec
from trimtab.api.references import Expression
from trimtab.api.resource import Column, Resource, Rule, Status, doc, our_kind
from trimtab.model.meta import Fields, Time
from trimtab.model.quantity import NOTHING, Resources

MOST_RESERVATIONS = 2000
MOST_LISTED_NAMESPACES = 500

Scope: TypeAlias = Literal[
    "Terminating",
    "NotTerminating",
    "BestEffort",
    "NotBestEffort",
    "PriorityClass",
    "CrossNamespacePodAffinity",
    "VolumeAttributesClass",
]


class ScopeExpression(Fields):
    """A requirement on one scope."""

    RULES: ClassVar = (
        *Expression.RULES,
        Rule(
            "operator",
            "only PriorityClass and VolumeAttributesClass take an operator other than Exists",
            lambda self: self.operator == "Exists" or self.scope_name in ("PriorityClass", "VolumeAttributesClass"),
            cel="self.operator == 'Exists' || self.scopeName in ['PriorityClass', 'VolumeAttributesClass']",
        ),
    )

    scope_name: Annotated[Scope, doc("The scope.")]
    operator: Annotated[Literal["In", "NotIn", "Exists", "DoesNotExist"], doc("How the scope relates to the values.")]
    values: Annotated[
        tuple[Annotated[str, doc("A class's name.", max_length=253)], ...],
        doc("The classes for In and NotIn.", max_length=64),
    ] = ()


class ScopeExpressions(Fields):
    """Further scopes that an object must be in to be counted."""

    match_expressions: Annotated[tuple[ScopeExpression, ...], doc("All must hold.", max_length=16)] = ()


def _has_opposite_scopes(spec: "QuotaPolicySpec") -> bool:
    named = {*spec.scopes, *(expression.scope_name for expression in spec.scope_selector.match_expressions)}
    return any(f"Not{scope}" in named for scope in named)


class QuotaPolicySpec(PolicySpec, kw_only=True):
    """The namespaces, and the budget that they share."""

    RULES: ClassVar = (
        *PolicySpec.RULES,
        Rule("scopes", "a scope and its opposite match nothing together", lambda self: not _has_opposite_scopes(self)),
    )

    hard: Annotated[Resources, doc("The most that the namespaces may use together, by ResourceQuota's keys.")]
    scopes: Annotated[tuple[Scope, ...], doc("Count only objects that are in all these scopes.", max_length=7)] = ()
    scope_selector: ScopeExpressions = ScopeExpressions()


class NamespaceUsage(Fields):
    """One namespace's part of the usage."""

    namespace: Annotated[str, doc("The namespace.")]
    used: Annotated[Resources, doc("What it uses.")]


class Reservation(Fields):
    """Room given to a request that was admitted, until `used` includes it or it proves to have failed."""

    uid: Annotated[str, doc("The uid of the object, or a replica's own name for room that it holds ahead.")]
    namespace: Annotated[str, doc("The namespace of the object, if there is one.")]
    amounts: Annotated[Resources, doc("What the request adds.")]
    time: Annotated[Time, doc("When it was admitted.")]
    resource_version: Annotated[str, doc("The version that an update replaces; absent for a creation.")] = ""


class QuotaPolicyStatus(Status):
    """The budget in force, and how much of it is taken."""

    hard: Annotated[Resources, doc("The part of spec.hard that is counted.")] = NOTHING
    used: Annotated[Resources, doc("The sum over the covered namespaces.")] = NOTHING
    summary: Annotated[str, doc("Usage against the budget in one line, fullest first.")] = ""
    namespace_count: Annotated[int | None, doc("How many namespaces are covered.")] = None
    namespaces: Annotated[
        tuple[NamespaceUsage, ...],
        doc("Usage by namespace; of very many, those that use the most.", max_length=MOST_LISTED_NAMESPACES),
    ] = ()
    reservations: Annotated[
        tuple[Reservation, ...], doc("Room that is taken on top of used.", max_length=MOST_RESERVATIONS)
    ] = ()
    decisions: Decisions = ()


class QuotaPolicy(Resource):
    """A ResourceQuota whose `hard` bounds the sum over all selected namespaces."""

    KIND = our_kind("QuotaPolicy", "quotapolicies", namespaced=False)
    LONGEST_NAME = LONGEST_POLICY_NAME
    COLUMNS = (
        Column("Mode", ".spec.mode"),
        Column("Namespaces", ".status.namespaceCount", "integer"),
        Column("Used", ".status.summary"),
    )

    spec: QuotaPolicySpec
    status: QuotaPolicyStatus = QuotaPolicyStatus()
