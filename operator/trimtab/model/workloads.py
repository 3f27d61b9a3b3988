"""The built-in controllers of pods, and the scale subresource."""

from __future__ import annotations

import re
from typing import TypeAlias

from trimtab.model.meta import Fields, Kind, Object
from trimtab.model.pod import PodTemplate
from trimtab.model.selectors import LabelSelector
from trimtab.model.storage import ClaimTemplate


def count_or_percent(amount: int | str, of: int, *, round_up: bool) -> int:
    """A field such as `maxSurge: 25%` as a count. Text that is no percentage, which no cluster stores, gives 0."""
    if isinstance(amount, int):
        return amount
    percent = int(amount[:-1]) if re.fullmatch(r"[0-9]{1,9}%", amount) else 0
    return -(-percent * of // 100) if round_up else percent * of // 100


class RollingUpdate(Fields):
    max_surge: int | str | None = None
    max_unavailable: int | str | None = None


class Strategy(Fields):
    type: str = "RollingUpdate"
    rolling_update: RollingUpdate = RollingUpdate()


class WorkloadStatus(Fields):
    observed_generation: int = 0
    replicas: int = 0
    desired_number_scheduled: int = 0


class ReplicatedSpec(Fields):
    template: PodTemplate
    replicas: int = 1
    selector: LabelSelector | None = None


class DeploymentSpec(ReplicatedSpec):
    strategy: Strategy = Strategy()
    paused: bool = False


class Deployment(Object):
    KIND = Kind("apps/v1", "Deployment", "deployments")

    spec: DeploymentSpec
    status: WorkloadStatus = WorkloadStatus()


class ReplicaSet(Object):
    KIND = Kind("apps/v1", "ReplicaSet", "replicasets")

    spec: ReplicatedSpec
    status: WorkloadStatus = WorkloadStatus()


class Ordinals(Fields):
    start: int = 0


class StatefulSetSpec(ReplicatedSpec):
    ordinals: Ordinals = Ordinals()
    volume_claim_templates: tuple[ClaimTemplate, ...] = ()


class StatefulSet(Object):
    KIND = Kind("apps/v1", "StatefulSet", "statefulsets")

    spec: StatefulSetSpec
    status: WorkloadStatus = WorkloadStatus()


class ReplicationControllerSpec(Fields):
    template: PodTemplate
    replicas: int = 1
    selector: dict[str, str] = {}


class ReplicationController(Object):
    KIND = Kind("v1", "ReplicationController", "replicationcontrollers")

    spec: ReplicationControllerSpec
    status: WorkloadStatus = WorkloadStatus()


class DaemonSetSpec(Fields):
    template: PodTemplate
    selector: LabelSelector | None = None
    update_strategy: Strategy = Strategy()


class DaemonSet(Object):
    KIND = Kind("apps/v1", "DaemonSet", "daemonsets")

    spec: DaemonSetSpec
    status: WorkloadStatus = WorkloadStatus()


class JobSpec(Fields):
    template: PodTemplate
    selector: LabelSelector | None = None
    parallelism: int = 1
    completions: int | None = None
    suspend: bool = False

    @property
    def pods_at_once(self) -> int:
        return self.parallelism if self.completions is None else min(self.parallelism, self.completions)


class Job(Object):
    KIND = Kind("batch/v1", "Job", "jobs")

    spec: JobSpec


class JobTemplate(Fields):
    spec: JobSpec


class CronJobSpec(Fields):
    job_template: JobTemplate
    suspend: bool = False


class CronJob(Object):
    KIND = Kind("batch/v1", "CronJob", "cronjobs")

    spec: CronJobSpec


Replicated: TypeAlias = Deployment | ReplicaSet | StatefulSet | ReplicationController
Workload: TypeAlias = Replicated | DaemonSet | Job | CronJob

WORKLOAD_TYPES: tuple[type[Workload], ...] = (
    Deployment,
    ReplicaSet,
    StatefulSet,
    ReplicationController,
    DaemonSet,
    Job,
    CronJob,
)
_BY_GROUP_AND_KIND = {(each.KIND.group, each.KIND.name): each for each in WORKLOAD_TYPES}


def workload_type(group: str, kind: str) -> type[Workload] | None:
    """None for a kind that is not built in."""
    return _BY_GROUP_AND_KIND.get((group, kind))


def template_of(workload: Workload) -> PodTemplate:
    return workload.spec.job_template.spec.template if isinstance(workload, CronJob) else workload.spec.template


def selector_of(workload: Workload) -> LabelSelector:
    selector = None if isinstance(workload, CronJob) else workload.spec.selector
    if isinstance(selector, LabelSelector):
        return selector
    return LabelSelector(match_labels=selector or template_of(workload).metadata.labels)


def pods_wanted(workload: Workload) -> int:
    """How many pods it runs at once. For a DaemonSet that is known only from its status."""
    match workload:
        case DaemonSet():
            return workload.status.desired_number_scheduled
        case Job():
            return workload.spec.pods_at_once
        case CronJob():
            return workload.spec.job_template.spec.pods_at_once
        case _:
            return workload.spec.replicas


class ScaleSpec(Fields):
    replicas: int = 0


class ScaleStatus(Fields):
    replicas: int = 0
    selector: str = ""


class Scale(Object):
    """The scale subresource of any kind. Its metadata is that of the object it belongs to."""

    KIND = Kind("autoscaling/v1", "Scale", "")

    spec: ScaleSpec = ScaleSpec()
    status: ScaleStatus = ScaleStatus()
