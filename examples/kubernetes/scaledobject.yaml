# Scales deployment.yaml from zero with KEDA. Put in your queue's URL and Region.
apiVersion: keda.sh/v1alpha1
kind: TriggerAuthentication
metadata:
  name: worker
spec:
  # The KEDA operator's own IAM role, which needs sqs:GetQueueAttributes.
  podIdentity:
    provider: aws
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: worker
spec:
  scaleTargetRef:
    name: worker
  minReplicaCount: 0
  maxReplicaCount: 20
  triggers:
    - type: aws-sqs-queue
      authenticationRef:
        name: worker
      metadata:
        queueURL: https://sqs.us-east-1.amazonaws.com/123456789012/jobs
        awsRegion: us-east-1
        # One pod's concurrency, or more to let a backlog wait.
        queueLength: "4"
        # One message wakes the fleet.
        activationQueueLength: "0"
        # Without this, running jobs count as no work, and busy pods are told to go.
        scaleOnInFlight: "true"
        # A parked job is a delayed message. Counting those would let bad messages grow the fleet.
        scaleOnDelayed: "false"
