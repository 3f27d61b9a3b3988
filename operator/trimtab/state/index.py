"""Values in buckets, which can be copied without visiting the values."""

from __future__ import annotations

from typing import Generic, TypeVar

Bucket = TypeVar("Bucket")
Name = TypeVar("Name")
Value = TypeVar("Value")


class Index(Generic[Bucket, Name, Value]):
    """A copy shares every bucket with its original, until one of the two writes to that bucket."""

    __slots__ = ("_unshared", "buckets")

    def __init__(self) -> None:
        self.buckets: dict[Bucket, dict[Name, Value]] = {}
        """For reading only."""
        self._unshared: set[Bucket] = set()

    def put(self, bucket: Bucket, name: Name, value: Value) -> None:
        self._writable(bucket)[name] = value

    def discard(self, bucket: Bucket, name: Name) -> None:
        """Empty buckets go too, or the index would grow with every ReplicaSet and node that ever existed."""
        del self._writable(bucket)[name]
        if not self.buckets[bucket]:
            del self.buckets[bucket]
            self._unshared.remove(bucket)

    def copy(self) -> Index[Bucket, Name, Value]:
        other: Index[Bucket, Name, Value] = Index()
        other.buckets, self._unshared = dict(self.buckets), set()
        return other

    def _writable(self, bucket: Bucket) -> dict[Name, Value]:
        if bucket not in self._unshared:
            self.buckets[bucket] = dict(self.buckets.get(bucket, ()))
            self._unshared.add(bucket)
        return self.buckets[bucket]
