"""Watching an operator from outside: its process, and its own metrics."""

import time
import urllib.request
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from benchmarks.autoscalers import cpu_seconds
from trimtab.sandbox.process import LOOPBACK

STALL_SECONDS = 0.25


@dataclass(frozen=True)
class Phase:
    seconds: float
    cpu_seconds: float
    peak_megabytes: float
    """Since the process began."""
    stalls: int
    longest_lag_seconds: float
    """The end of the histogram's highest bucket that was used."""

    @property
    def cores(self):
        return self.cpu_seconds / self.seconds


class Meter:
    """Make it as the operator starts. Each lag is counted in exactly one phase."""

    def __init__(self, operator):
        self.phases = {}
        self._operator = operator
        self._lags = {}

    @contextmanager
    def phase(self, name):
        process = self._operator.process
        began, cpu_before, kept_before = time.monotonic(), cpu_seconds(process), self._kept_waiting_seconds()
        yield
        seconds, cpu = time.monotonic() - began, cpu_seconds(process) - cpu_before
        phase = self.phases[name] = Phase(seconds, cpu, self.megabytes("VmHWM"), *self._new_lags())
        print(
            f"  {name:<10} {seconds:5.1f} s, {cpu:5.1f} CPU s, {phase.cores:.2f} cores, "
            f"{self.megabytes():.0f} MB (peak {phase.peak_megabytes:.0f}), "
            f"lag up to {phase.longest_lag_seconds:g} s ({phase.stalls} stalls), "
            f"{self._kept_waiting_seconds() - kept_before:.1f} s waiting for a core",
            flush=True,
        )

    def megabytes(self, field="VmRSS"):
        status = Path(f"/proc/{self._operator.process.pid}/status").read_text()
        return int(status.partition(f"{field}:")[2].split()[0]) * 1024 / 1e6

    def total(self, name, **labels):
        """The sum of a metric's series that have these labels."""
        return sum(each.value for each in self._samples(name) if labels.items() <= each.labels.items())

    def _kept_waiting_seconds(self):
        """How long the event loop's thread could have run and had no core. On a busy machine, that makes stalls."""
        return int(Path(f"/proc/{self._operator.process.pid}/schedstat").read_text().split()[1]) / 1e9

    def _new_lags(self):
        totals = {
            float(each.labels["le"]): each.value for each in self._samples("trimtab_event_loop_lag_seconds_bucket")
        }
        counts, self._lags = {bound: total - self._lags.get(bound, 0) for bound, total in totals.items()}, totals
        probes = max(counts.values())
        return int(probes - counts[STALL_SECONDS]), min(bound for bound, count in counts.items() if count == probes)

    def _samples(self, name):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(f"http://{LOOPBACK}:{self._operator.health_port}/metrics", timeout=60) as reply:
            families = text_string_to_metric_families(reply.read().decode())
        return [sample for family in families for sample in family.samples if sample.name == name]
