"""Room that a replica reserves ahead of a stream of creations, so that they need not each wait for a write.

It is one more reservation, under the replica's own name, and is taken only while there is plenty of room. What the
replica may still spend, plus what it has spent and not yet entered, is never more than that reservation as stored.
"""

from collections import deque

from trimtab.api.quota_policy import MOST_RESERVATIONS, QuotaPolicy, Reservation
from trimtab.decide.admission.quotas import Quota
from trimtab.decide.admission.reservations import Request, holding
from trimtab.model.meta import Time
from trimtab.model.quantity import NOTHING

_OBJECTS_AHEAD = 30
_PLENTY = 4
"""There is plenty of room while the advance would fit this many times."""
_STREAM_OBJECTS = 5
_STREAM_SECONDS = 0.5
_USABLE_SECONDS = 1.0


class Advance:
    """One replica's, in one policy. Each write of the status calls `enter` before it, and `stored` if it succeeds."""

    def __init__(self, holder: str) -> None:
        self._holder = holder
        self._asked_at: deque[float] = deque(maxlen=_STREAM_OBJECTS)
        self._size = self._left = self._top_up = NOTHING
        self._spent: dict[str, Reservation] = {}
        self._entered: list[str] = []
        self._spec = ("", 0)
        self._entered_at = self._usable_until = 0.0
        self._may_be_stored = False
        """A write that fails, or is cut short, may leave either the old reservation or the new one."""

    @property
    def open(self) -> bool:
        """Whether a later write is needed, to enter what is spent or to give back the rest."""
        return self._may_be_stored or bool(self._spent)

    def spend(self, policy: QuotaPolicy, request: Request, now: float) -> bool:
        """Whether the request is admitted from the advance. If not, it needs a reservation of its own."""
        quota, obj = Quota.of(policy), request.obj
        if request.old is not None or request.dry_run or any(quota.missing_values(obj)):
            return False
        if obj.uid in self._spent:
            return True
        cost = quota.cost(obj)
        self._asked_at.append(now)
        self._size = cost * _OBJECTS_AHEAD
        if now > self._usable_until or self._spec != _spec_of(policy) or not cost.fits_in(self._left):
            return False
        self._left -= cost
        self._spent[obj.uid] = Reservation(obj.uid, obj.namespace, cost, Time(int(now)))
        return True

    def give_up(self) -> None:
        """The next write gives back what is left."""
        self._asked_at.clear()

    def enter(self, policy: QuotaPolicy, now: float) -> QuotaPolicy:
        """The policy with a reservation for each object admitted, and with the advance topped up or given back."""
        kept = [
            each
            for each in policy.status.reservations
            if each.uid != self._holder and (each.uid not in self._spent or each.resource_version)
        ]
        policy = holding(policy, [*kept, *self._spent.values()])
        if self._spec != _spec_of(policy):
            self._spec, self._left = _spec_of(policy), NOTHING
        self._entered, self._entered_at = list(self._spent), now
        quota = Quota.of(policy)
        wanted = quota.counted(self._left.at_least(self._size))
        if not self._in_stream(now) or not _can_spare(policy) or not wanted or quota.excess(wanted * _PLENTY):
            self._left = self._top_up = NOTHING
            return policy
        self._top_up = wanted - self._left
        self._may_be_stored = True
        return holding(policy, [*policy.status.reservations, Reservation(self._holder, "", wanted, Time(int(now)))])

    def stored(self) -> None:
        for uid in self._entered:
            del self._spent[uid]
        self._left, self._usable_until = self._left + self._top_up, self._entered_at + _USABLE_SECONDS
        self._entered, self._top_up = [], NOTHING
        self._may_be_stored = bool(self._left)

    def _in_stream(self, now: float) -> bool:
        return len(self._asked_at) == _STREAM_OBJECTS and now - self._asked_at[0] < _STREAM_SECONDS


def _spec_of(policy: QuotaPolicy) -> tuple[str, int]:
    return policy.uid, policy.metadata.generation


def _can_spare(policy: QuotaPolicy) -> bool:
    counted = policy.status.observed_generation == policy.metadata.generation
    return counted and len(policy.status.reservations) < MOST_RESERVATIONS // 2
