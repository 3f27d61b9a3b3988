# What release 0.1.0 stored in a cluster, less the metadata that an API server assigns. Never edit it.
apiVersion: v1
kind: Node
metadata:
  name: pool-23df56
  labels:
    beta.kubernetes.io/arch: amd64
    beta.kubernetes.io/os: linux
    kubernetes.io/arch: amd64
    kubernetes.io/hostname: pool-23df56
    kubernetes.io/os: linux
    trimtab.io/node-group: pool
  annotations:
    node.alpha.kubernetes.io/ttl: '0'
spec:
  providerID: simulated://pool-23df56
status:
  capacity:
    cpu: '4'
    ephemeral-storage: 1Pi
    memory: 16Gi
    pods: '110'
  allocatable:
    cpu: '4'
    ephemeral-storage: 1Pi
    memory: 16Gi
    pods: '110'
  conditions:
  - type: Ready
    status: 'True'
    lastHeartbeatTime: '2026-12-25T16:44:02Z'
    lastTransitionTime: '2026-12-25T16:44:02Z'
    reason: KubeletReady
  addresses:
  - type: InternalIP
    address: 127.0.0.1
  daemonEndpoints:
    kubeletEndpoint:
      Port: 0
  nodeInfo:
    machineID: ''
    systemUUID: ''
    bootID: ''
    kernelVersion: ''
    osImage: ''
    containerRuntimeVersion: simulated
    kubeletVersion: v1.34.3
    kubeProxyVersion: ''
    operatingSystem: ''
    architecture: ''
---
apiVersion: trimtab.io/v1alpha1
kind: NodeGroup
metadata:
  finalizers:
  - trimtab.io/drain-nodes
  name: pool
spec:
  maxNodes: 2
  minNodes: 1
  mode: Auto
  pricePerHour: '0.05'
  provider:
    simulated:
      bootSeconds: 0
    type: Simulated
  scaleDown:
    maxUnavailable: 10%
    policy: WhenUnderutilized
    unneededSeconds: 600
    utilizationThresholdPercent: 50
  template:
    allocatable:
      cpu: '4'
      memory: 16Gi
status:
  conditions:
  - lastTransitionTime: '2026-12-25T16:44:02Z'
    message: 1 of 1 node Ready
    reason: Active
    status: 'True'
    type: Ready
  - lastTransitionTime: '2026-12-25T16:44:02Z'
    message: it may have 1 to 2 nodes
    reason: WithinRange
    status: 'False'
    type: ScalingLimited
  decisions:
  - code: NodeReady
    message: pool-23df56 is Ready after 1 s
    time: '2026-12-25T16:44:03Z'
  - code: ScaleUp
    message: 'adding 1 node: the group''s minNodes is 1'
    time: '2026-12-25T16:44:02Z'
  desiredNodes: 1
  members:
  - message: pod shop/mail-697b469b6d-sp445 is its workload's only one; add a replica, or annotate it cluster-autoscaler.kubernetes.io/safe-to-evict=true
    name: pool-23df56
    phase: Running
    reason: LoneReplica
    since: '2026-12-25T16:44:03Z'
  nodes: 1
  observedGeneration: 1
  pricePerHour: 0.05
  readyNodes: 1
---
apiVersion: trimtab.io/v1alpha1
kind: LimitPolicy
metadata:
  name: house-rules
spec:
  limits:
  - default:
      cpu: 500m
      memory: 256Mi
    defaultRequest: {}
    max:
      cpu: '2'
    maxLimitRequestRatio: {}
    min: {}
    type: Container
  mode: Enforce
  namespaceSelector:
    matchLabels:
      team: shop
status:
  conditions:
  - lastTransitionTime: '2026-12-25T16:44:02Z'
    message: requests that break it are refused
    reason: Enforcing
    status: 'True'
    type: Ready
  namespaceCount: 1
  observedGeneration: 1
---
apiVersion: trimtab.io/v1alpha1
kind: QuotaPolicy
metadata:
  name: team
spec:
  hard:
    pods: '20'
    requests.cpu: '4'
  mode: Enforce
  namespaceSelector:
    matchLabels:
      team: shop
  scopeSelector: {}
status:
  conditions:
  - lastTransitionTime: '2026-12-25T16:44:02Z'
    message: requests that break it are refused
    reason: Enforcing
    status: 'True'
    type: Ready
  hard:
    pods: '20'
    requests.cpu: '4'
  namespaceCount: 1
  namespaces:
  - namespace: shop
    used:
      pods: '4'
      requests.cpu: 400m
  observedGeneration: 1
  reservations:
  - amounts:
      pods: '1'
      requests.cpu: 100m
    namespace: shop
    time: '2026-12-25T16:44:31Z'
    uid: 980a4b88-041f-415c-9cce-1ad08bb1b96c
  summary: 'pods: 4/20, requests.cpu: 400m/4'
  used:
    pods: '4'
    requests.cpu: 400m
---
apiVersion: trimtab.io/v1alpha1
kind: HorizontalScaler
metadata:
  name: api
  namespace: shop
spec:
  behavior:
    scaleDown:
      selectPolicy: Max
    scaleUp:
      selectPolicy: Max
  forecast:
    leadSeconds: 1800
  maxReplicas: 100
  metrics:
  - prometheus:
      query: 10 + 70 * (time() % 86400 < bool 1200)
      target:
        averageValue: 10
        type: AverageValue
    type: Prometheus
  minReplicas: 1
  mode: Recommend
  scaleTargetRef:
    apiVersion: apps/v1
    kind: Deployment
    name: api
  whenMorePodsDoNotHelp: Warn
status:
  conditions:
  - lastTransitionTime: '2026-12-25T16:44:08Z'
    message: no window holds the count back
    reason: ReadyForNewScale
    status: 'True'
    type: AbleToScale
  - lastTransitionTime: '2026-12-25T16:44:08Z'
    message: the forecast expects 10 + 70 * (time() % 86400 < bool 1200) 10 in all within 1800 s; its error is 0%
    reason: Forecasting
    status: 'True'
    type: ForecastActive
  - lastTransitionTime: '2026-12-25T16:44:08Z'
    message: the count follows 10 + 70 * (time() % 86400 < bool 1200)
    reason: ValidMetricFound
    status: 'True'
    type: ScalingActive
  - lastTransitionTime: '2026-12-25T16:44:08Z'
    message: every metric is measured
    reason: Recommending
    status: 'True'
    type: Ready
  - lastTransitionTime: '2026-12-25T16:44:08Z'
    message: no bound or policy holds the count back
    reason: DesiredWithinRange
    status: 'False'
    type: ScalingLimited
  currentMetrics:
  - formula: 10 is within the tolerance of 10, so the count stays at 1
    prometheus:
      current:
        averageValue: '10'
      query: 10 + 70 * (time() % 86400 < bool 1200)
    type: Prometheus
  currentReplicas: 1
  desiredReplicas: 1
  forecast:
    demand: '10'
    errorPercent: 0
    reactiveReplicas: 1
    replicas: 1
  observedGeneration: 1
  targets: '10 + 70 * (time() % 86400 < bool 1200): 10/10'
---
apiVersion: trimtab.io/v1alpha1
kind: HorizontalScaler
metadata:
  name: mail
  namespace: shop
spec:
  behavior:
    scaleDown:
      selectPolicy: Max
      stabilizationWindowSeconds: 0
    scaleUp:
      policies:
      - periodSeconds: 1
        type: Pods
        value: 1000
      selectPolicy: Max
  fallback:
    afterSeconds: 120
    replicas: 2
  maxReplicas: 100
  metrics:
  - external:
      metric:
        name: queue
      target:
        averageValue: 1
        type: AverageValue
    type: External
  minReplicas: 0
  mode: Auto
  scaleTargetRef:
    apiVersion: apps/v1
    kind: Deployment
    name: mail
  whenMorePodsDoNotHelp: Warn
status:
  conditions:
  - lastTransitionTime: '2026-12-25T16:44:06Z'
    message: no source is failing
    reason: NotNeeded
    status: 'False'
    type: FallbackActive
  - lastTransitionTime: '2026-12-25T16:44:06Z'
    message: no window holds the count back
    reason: ReadyForNewScale
    status: 'True'
    type: AbleToScale
  - lastTransitionTime: '2026-12-25T16:44:06Z'
    message: the count follows queue
    reason: ValidMetricFound
    status: 'True'
    type: ScalingActive
  - lastTransitionTime: '2026-12-25T16:44:06Z'
    message: every metric is measured
    reason: Scaling
    status: 'True'
    type: Ready
  - lastTransitionTime: '2026-12-25T16:44:06Z'
    message: no bound or policy holds the count back
    reason: DesiredWithinRange
    status: 'False'
    type: ScalingLimited
  - lastTransitionTime: '2026-12-25T16:44:06Z'
    message: trimtab set the count to zero, and wakes it on demand
    reason: ScaledToZero
    status: 'True'
    type: ScaledToZero
  currentMetrics:
  - external:
      current:
        averageValue: '0'
      metric:
        name: queue
    formula: 0 needs no pod
    type: External
  currentReplicas: 0
  decisions:
  - code: SuccessfulRescale
    message: 'New size: 0; reason: queue 0, target 1 a pod'
    time: '2026-12-25T16:44:10Z'
  desiredReplicas: 0
  lastScaleTime: '2026-12-25T16:44:10Z'
  observedGeneration: 1
  targets: 'queue: 0/1'
---
apiVersion: trimtab.io/v1alpha1
kind: HorizontalScaler
metadata:
  name: web
  namespace: shop
spec:
  behavior:
    scaleDown:
      selectPolicy: Max
    scaleUp:
      selectPolicy: Max
  maxReplicas: 3
  metrics:
  - resource:
      name: cpu
      target:
        averageUtilization: 50
        type: Utilization
    type: Resource
  minReplicas: 1
  mode: Auto
  scaleTargetRef:
    apiVersion: apps/v1
    kind: Deployment
    name: web
  schedules:
  - end: 0 19 * * 1-5
    minReplicas: 2
    name: office
    start: 0 8 * * 1-5
    timeZone: UTC
  whenMorePodsDoNotHelp: Warn
status:
  conditions:
  - lastTransitionTime: '2026-12-25T16:44:06Z'
    message: no window holds the count back
    reason: ReadyForNewScale
    status: 'True'
    type: AbleToScale
  - lastTransitionTime: '2026-12-25T16:44:09Z'
    message: the count follows cpu
    reason: ValidMetricFound
    status: 'True'
    type: ScalingActive
  - lastTransitionTime: '2026-12-25T16:44:09Z'
    message: every metric is measured
    reason: Scaling
    status: 'True'
    type: Ready
  - lastTransitionTime: '2026-12-25T16:44:09Z'
    message: wants 11 replicas (cpu 167%, target 50%); maxReplicas is 3
    reason: TooManyReplicas
    status: 'True'
    type: ScalingLimited
  currentMetrics:
  - formula: ceil(3 pods x 167% / 50%) = 11
    resource:
      current:
        averageUtilization: 167
        averageValue: 167m
      name: cpu
    type: Resource
  currentReplicas: 3
  decisions:
  - code: SuccessfulRescale
    message: 'New size: 3; reason: cpu 500%, target 50%'
    time: '2026-12-25T16:44:09Z'
  - code: TooManyReplicas
    message: wants 10 replicas (cpu 500%, target 50%); maxReplicas is 3
    time: '2026-12-25T16:44:09Z'
  - code: SuccessfulRescale
    message: 'New size: 2; reason: schedule office keeps 2'
    time: '2026-12-25T16:44:06Z'
  - code: FailedGetResourceMetric
    message: 'cannot measure cpu: the target has no pods; `kubectl describe` it to see why'
    time: '2026-12-25T16:44:06Z'
  desiredReplicas: 3
  lastScaleTime: '2026-12-25T16:44:09Z'
  observedGeneration: 1
  targets: 'cpu: 167%/50%'
---
apiVersion: trimtab.io/v1alpha1
kind: VerticalScaler
metadata:
  name: web
  namespace: shop
spec:
  mode: Auto
  profile: Balanced
  resourcePolicy:
    containerPolicies:
    - containerName: '*'
      controlledResources:
      - memory
      controlledValues: RequestsAndLimits
      maxAllowed: {}
      maxLimits: {}
      minAllowed: {}
      mode: Auto
  targetRef:
    apiVersion: apps/v1
    kind: Deployment
    name: web
  updatePolicy:
    minReplicas: 2
    updateMode: InPlaceOrRecreate
status:
  conditions:
  - lastTransitionTime: '2026-12-25T16:44:08Z'
    message: profile Balanced, for 1 container
    reason: RecommendationProvided
    status: 'True'
    type: RecommendationProvided
  - lastTransitionTime: '2026-12-25T16:44:08Z'
    message: profile Balanced, for 1 container
    reason: RecommendationProvided
    status: 'True'
    type: Ready
  - lastTransitionTime: '2026-12-25T16:44:06Z'
    message: HorizontalScaler web scales on the utilization of cpu, so cpu is resized only when 1 to 3 replicas cannot hold
      it at 50%
    reason: HorizontalScaling
    status: 'True'
    type: SharingCpu
  - lastTransitionTime: '2026-12-25T16:44:08Z'
    message: there is less than a day of data, so upperBound is high and running pods rarely shrink
    reason: ShortHistory
    status: 'True'
    type: LowConfidence
  - lastTransitionTime: '2026-12-25T16:44:12Z'
    message: every pod is within the bounds of the recommendation
    reason: Sized
    status: 'True'
    type: PodsSized
  decisions:
  - code: Resized
    message: 'in place: app memory 64Mi to 173Mi'
    time: '2026-12-25T16:44:10Z'
  - code: Recommended
    message: 'app: memory 173Mi'
    time: '2026-12-25T16:44:08Z'
  observedGeneration: 1
  recommendation:
    containerRecommendations:
    - basis:
        memory: peak 150Mi + 15%
      containerName: app
      firstSampleTime: '2026-12-25T16:44:07Z'
      lastSampleTime: '2026-12-25T16:44:07Z'
      lowerBound:
        memory: 162Mi
      samples: 1
      target:
        memory: 173Mi
      uncappedTarget:
        memory: 173Mi
      upperBound:
        memory: 4325Mi
---
apiVersion: trimtab.io/v1alpha1
kind: UsageHistory
metadata:
  name: hscaler-api
  namespace: shop
  ownerReferences:
  - apiVersion: trimtab.io/v1alpha1
    controller: true
    kind: HorizontalScaler
    name: api
    uid: ab45fe79-c054-4a39-b9b1-d11095a9a2a1
spec:
  data: H4sIAAAAAAACA+3UQUrDUBiF0a38PBBaDeVF2tqWDl2A4FActPLAaNIEkwxE3LsuwA0IZ3KGd3AH31ca5/NbeZnSId2Xoe0/u3KZ4jQ08fDRd2V6LfMYdY6buMtxHYup6cpiGVex265zjmOc+76N+jbnZarSfJma9rHtf+c2+/06b7ZVGsrpfUyHpzqvcoV/x+4P/AIA+gwA0GcA0GcAgD4DgD4DAPQZAPRZnwFAnwEA+gwA+gwA0GcA0GcAgD4DAPQZAPQZAKDPAKDPAAB9BgB91mcA0GcAgD4DyM/fPw9A29wsfAAA
  format: 1
status:
  conditions:
  - lastTransitionTime: '2026-12-25T16:44:08Z'
    message: written for HorizontalScaler api
    reason: Saved
    status: 'True'
    type: Ready
  observedGeneration: 1
---
apiVersion: trimtab.io/v1alpha1
kind: UsageHistory
metadata:
  name: vscaler-web
  namespace: shop
  ownerReferences:
  - apiVersion: trimtab.io/v1alpha1
    controller: true
    kind: VerticalScaler
    name: web
    uid: ffe70da4-77ee-4060-a088-3f8ad598ab4d
spec:
  data: H4sIAAAAAAACA3WSy2rrMBCGX+WgdWR0G0n2su22cOB0F7oYWXJqGl+wHUoIefczUjdJSgXGGl3++f7RXNiGyyFtrGEvaT5O5yGN25+vFNiOtdO4YT+mZWXNheE851/XL+v21g+JNdLVXkknjKvEjh3xcd2JvB7x/I9ybI/nVxzmYyJpqynVfHrtx9OWY1kJEDdDqrL/NpFSJpAGWCOqmnYE7Ji0JofCa62tpLj2JbY0HFzL3afUTQuRXSgMp/X8PJ9Ys38niBlHSrnfZzYttClsEpzy1ojMLy1IEE6V+Q+yd9Joyfnat0WT6NQ93B2bgge076uvaZiWb2+S6lFlaWOM8AC+Fo4OzlP8m/CzPEQIqKIzkYOCxA1E4Gij5RilBETtku/I0m+OiBiCAWsU8jpozU0MwGuPgltv2tAFejgXbhRA/FCgaRCtj1x2lhiETNyrVHPluq4F9MFre6ugHxSuVzIV04BjzJbyd98nEqwv9f+1r9ZE/RmpIiqLs6/UHz62UqDSAdpVqnaGEl3/A0Hj/ojkAgAA
  format: 1
status:
  conditions:
  - lastTransitionTime: '2026-12-25T16:44:08Z'
    message: written for VerticalScaler web
    reason: Saved
    status: 'True'
    type: Ready
  observedGeneration: 1
