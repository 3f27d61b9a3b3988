"""When the node loop takes its next step. A step reads the whole cluster, so changes are gathered first."""

import asyncio
import time
from contextlib import suppress
from math import inf

_QUIET_SECONDS = 0.3
_LONGEST_BATCH_SECONDS = 3.0
_LONGEST_HURRY_SECONDS = 30.0
_LEAST_IDLE_SECONDS = 1.0
_IDLE_PER_BUSY = 20
"""Changes that can only lead to shrinking get a twentieth of a core."""


class Pace:
    def __init__(self) -> None:
        self._changed = asyncio.Event()
        self._pressing = self._stale = False
        self._timer = self._batch_ends = self._hurry_ends = inf
        self._quiet_at = self._step_ended = -inf
        self._step_seconds = 0.0

    def soon(self) -> None:
        self._pressing = True
        self._changed.set()

    def at_leisure(self) -> None:
        if not self._stale:
            self._stale = True
            self._changed.set()

    def after_batch(self) -> None:
        """Pods come in bursts, and a plan for a whole burst is cheaper than one for each pod."""
        now = time.monotonic()
        self._quiet_at, self._batch_ends = now + _QUIET_SECONDS, min(self._batch_ends, now + _LONGEST_BATCH_SECONDS)
        self.soon()

    def within(self, seconds: float) -> None:
        self._timer = min(self._timer, time.monotonic() + seconds)
        self._changed.set()

    def worked(self, cpu_seconds: float) -> None:
        self._step_ended, self._step_seconds = time.monotonic(), cpu_seconds

    async def wait(self) -> bool:
        """Returns whether the step is to hurry, as pods wait. What it leaves undone stays due."""
        while (seconds := self._due() - time.monotonic()) > 0:
            self._changed.clear()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._changed.wait(), None if seconds == inf else seconds)
        now = time.monotonic()
        hurried = self._batch_ends < inf and now < self._hurry_ends
        self._pressing, self._stale, self._batch_ends = False, hurried, inf
        if hurried:
            self._hurry_ends = min(self._hurry_ends, now + _LONGEST_HURRY_SECONDS)
        else:
            self._timer = self._hurry_ends = inf
        return hurried

    def _due(self) -> float:
        """A step shares the interpreter with the webhooks, so it never gets more than half of the time."""
        rested = self._step_ended + self._step_seconds
        idled = self._step_ended + max(_LEAST_IDLE_SECONDS, self._step_seconds * _IDLE_PER_BUSY)
        wanted = min(rested if self._pressing else inf, idled if self._stale else inf, self._timer)
        return max(wanted, rested, min(self._quiet_at, self._batch_ends))
