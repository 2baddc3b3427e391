# How kwok plays nodes and pods. REAL_IMAGES becomes a pattern for the pods that really run.
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata: {name: node-joins}
spec:
  resourceRef: {apiGroup: v1, kind: Node}
  selector:
    matchExpressions:
      - {key: '.status.phase', operator: NotIn, values: [Running]}
  next:
    statusTemplate: |
      phase: Running
      conditions: [{type: Ready, status: "True", reason: KubeletReady}]
      capacity: {cpu: 1k, memory: 1Ti, pods: 100k}
      allocatable: {cpu: 1k, memory: 1Ti, pods: 100k}
---
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata: {name: pod-starts}
spec:
  resourceRef: {apiGroup: v1, kind: Pod}
  selector:
    matchExpressions:
      - {key: 'any(.spec.containers[]; .image | test("REAL_IMAGES"))', operator: In, values: ["false"]}
      - {key: '.metadata.deletionTimestamp', operator: DoesNotExist}
      - {key: '.status.phase', operator: In, values: [Pending]}
      - {key: '.metadata.annotations["lab.invalid/never-ready"]', operator: DoesNotExist}
  next:
    statusTemplate: |
      {{ $now := Now | Quote }}
      {{ $address := index (PodIPsWith .spec.nodeName false .metadata.uid .metadata.name .metadata.namespace) 0 }}
      phase: Running
      startTime: {{ $now }}
      podIP: {{ $address }}
      podIPs: [{ip: {{ $address }} }]
      conditions:
      - {type: Initialized, status: "True", lastTransitionTime: {{ $now }} }
      - {type: ContainersReady, status: "True", lastTransitionTime: {{ $now }} }
      - {type: Ready, status: "True", lastTransitionTime: {{ $now }} }
      initContainerStatuses:
      {{ range .spec.initContainers }}
      - name: {{ .name | Quote }}
        image: {{ .image | Quote }}
        ready: true
        {{ if .restartPolicy }}
        started: true
        state: {running: {startedAt: {{ $now }} } }
        {{ else }}
        state: {terminated: {exitCode: 0, reason: Completed, startedAt: {{ $now }}, finishedAt: {{ $now }} } }
        {{ end }}
      {{ end }}
      containerStatuses:
      {{ range .spec.containers }}
      - {name: {{ .name | Quote }}, image: {{ .image | Quote }}, ready: true, started: true, state: {running: {startedAt: {{ $now }} } } }
      {{ end }}
---
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata: {name: job-pod-succeeds}
spec:
  resourceRef: {apiGroup: v1, kind: Pod}
  selector:
    matchExpressions:
      - {key: 'any(.spec.containers[]; .image | test("REAL_IMAGES"))', operator: In, values: ["false"]}
      - {key: '.metadata.deletionTimestamp', operator: DoesNotExist}
      - {key: '.metadata.ownerReferences[]?.kind', operator: In, values: [Job]}
      - {key: '.metadata.annotations["lab.invalid/keep-running"]', operator: DoesNotExist}
      - {key: '.status.phase', operator: In, values: [Running]}
  next:
    statusTemplate: |
      phase: Succeeded
      conditions: [{type: Ready, status: "False", reason: PodCompleted}]
      containerStatuses:
      {{ range .spec.containers }}
      - {name: {{ .name | Quote }}, image: {{ .image | Quote }}, ready: false, state: {terminated: {exitCode: 0, reason: Completed} } }
      {{ end }}
---
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata: {name: pod-goes}
spec:
  resourceRef: {apiGroup: v1, kind: Pod}
  selector:
    matchExpressions:
      - {key: 'any(.spec.containers[]; .image | test("REAL_IMAGES"))', operator: In, values: ["false"]}
      - {key: '.metadata.deletionTimestamp', operator: Exists}
  next: {delete: true}
