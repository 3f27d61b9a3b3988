"""Keeping a policy's last refusals in its status.

Whichever replica answered has seen them, so each adds its own by compare-and-swap, and never while a review waits.
"""

import time

from trimtab.api.decisions import KEPT
from trimtab.api.limit_policy import LimitPolicy
from trimtab.api.quota_policy import QuotaPolicy
from trimtab.cluster.queue import WorkQueue
from trimtab.controllers.runtime import Runtime
from trimtab.decide.admission.record import entry_for, with_entries
from trimtab.decide.admission.verdict import Verdict
from trimtab.model.meta import Object
from trimtab.model.reasons import Reason

_BETWEEN_WRITES_SECONDS = 10


class Records:
    def __init__(self, runtime: Runtime, of_type: type[LimitPolicy] | type[QuotaPolicy]) -> None:
        self._runtime = runtime
        self._type = of_type
        self._queue = WorkQueue[str]("policies' decisions")
        self._unwritten: dict[str, dict[Reason, float]] = {}
        """By policy, oldest first. A policy stays here, with nothing, until it may be written to again."""
        runtime.spawn(f"decisions of {of_type.KIND.plural}", lambda: self._queue.run(self._write))

    def note(self, name: str, obj: Object, verdict: Verdict) -> None:
        """Give it the policy's own verdict on a request that is no dry run."""
        if not (why := verdict.refusals or verdict.warnings):
            return
        if name not in self._unwritten:
            self._queue.add(name)
        unwritten = self._unwritten.setdefault(name, {})
        unwritten.setdefault(entry_for(obj, why[0], enforced=not verdict.allowed), time.time())
        if len(unwritten) > KEPT:
            del unwritten[next(iter(unwritten))]

    async def _write(self, name: str) -> None:
        entries = dict(self._unwritten[name])
        if not entries:
            del self._unwritten[name]
            return
        if policy := self._runtime.picture.get(self._type, "", name):
            await self._store(policy, entries)
        self._unwritten[name] = {each: at for each, at in self._unwritten[name].items() if each not in entries}
        self._queue.add(name, _BETWEEN_WRITES_SECONDS)

    async def _store(self, policy: LimitPolicy | QuotaPolicy, entries: dict[Reason, float]) -> None:
        """A conflict is raised, and the queue tries again once the watch has had time to catch up."""
        decisions = with_entries(policy.status.decisions, entries.items())
        if decisions != policy.status.decisions:
            version = {"resourceVersion": policy.metadata.resource_version}
            await self._runtime.ungated_api.patch(
                policy.path("status"), {"metadata": version, "status": {"decisions": decisions}}
            )
