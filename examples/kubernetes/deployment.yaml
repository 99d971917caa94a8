# A protected worker. Apply holdfast.yaml first, and put in your image, Region and queue.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: worker
spec:
  # There is no replicas field, so that applying this again does not overrule KEDA.
  # A rollout waits for jobs. Keep this above your longest.
  progressDeadlineSeconds: 7200
  # Start a whole new fleet first, so that all old pods finish their jobs at once and not in turn.
  strategy:
    rollingUpdate: {maxSurge: 100%, maxUnavailable: 0}
  selector:
    matchLabels: {app: worker}
  template:
    metadata:
      labels: {app: worker}
    spec:
      serviceAccountName: holdfast-worker
      # 10 s above ShutdownGrace. It need not cover a job.
      terminationGracePeriodSeconds: 30
      containers:
        - name: worker
          image: registry.example.com/worker:1
          # The HOLDFAST_ variables are holdfast-run's. A Go program has these in its worker.Config.
          env:
            - {name: AWS_REGION, value: us-east-1}
            - {name: HOLDFAST_QUEUE, value: jobs}
            - {name: HOLDFAST_CONCURRENCY, value: "4"}
            - {name: HOLDFAST_HEALTH, value: ":8081"}
          # Not /healthz, which fails in an outage that no restart can cure.
          livenessProbe:
            httpGet: {path: /livez, port: 8081}
