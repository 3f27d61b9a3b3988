# A workload whose requests are wrong twice over: it burns a fifth of a core, and fills 90Mi under a limit of 48Mi.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: cache
  annotations:
    sandbox.trimtab.io/load: cpu=200m,memory=90Mi  # The sandbox runs no containers, and gives this to the default one.
spec:
  replicas: 1
  selector:
    matchLabels: {app: cache}
  template:
    metadata:
      labels: {app: cache}
      annotations: {kubectl.kubernetes.io/default-container: store}
    spec:
      terminationGracePeriodSeconds: 1
      # So that it runs on the control plane of manifests/kind/cluster.yaml, with no NodeGroup.
      tolerations:
        - {key: CriticalAddonsOnly, operator: Exists}
      containers:
        - name: worker
          image: busybox:1.35
          command: [sh, -c, "while true; do yes >/dev/null & usleep 200000; kill $!; usleep 800000; done"]
          resources:
            requests: {cpu: 10m, memory: 16Mi}
        - name: store
          image: busybox:1.35
          # dd holds its block in memory while it waits for a reader that never reads.
          command: [sh, -c, "mkfifo /tmp/held && exec dd if=/dev/zero bs=90M count=1 1<>/tmp/held"]
          resources:
            requests: {cpu: 10m, memory: 48Mi}
            limits: {memory: 48Mi}
