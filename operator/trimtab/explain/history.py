"""The last decisions of several resources, as one story."""

from collections import Counter
from collections.abc import Iterable, Iterator

from trimtab.api.decisions import Decision
from trimtab.explain.lines import Line, title
from trimtab.explain.view import View
from trimtab.model.meta import Object

_MOST_OF_A_KIND = 2


def history_lines(view: View, resources: Iterable[Object], most_of_a_kind: int = _MOST_OF_A_KIND) -> Iterator[Line]:
    """Oldest first."""
    told = [(each, decision) for each in resources for decision in reversed(list(_telling(each, most_of_a_kind)))]
    for resource, decision in sorted(told, key=lambda each: each[1].time):
        yield Line("History", decision.code, f"{view.ago(decision.time)}, {title(resource)}: {decision.message}")


def _telling(resource: Object, most_of_a_kind: int) -> Iterator[Decision]:
    """Newest first. A refusal that keeps recurring must not push out the act before it."""
    seen: Counter[str] = Counter()
    for decision in getattr(getattr(resource, "status", None), "decisions", ()):
        seen[decision.code] += 1
        if seen[decision.code] <= most_of_a_kind:
            yield decision
