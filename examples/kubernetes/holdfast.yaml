# What a cluster needs so that a busy Holdfast pod is neither scaled down nor evicted.
# It takes Kubernetes 1.30 and a cluster administrator. docs/kubernetes.md explains it.
#
#   kubectl apply -n default -f holdfast.yaml
#
# The ClusterRoleBinding names the namespace. For another, such as jobs:
#
#   sed s/default/jobs/g holdfast.yaml | kubectl apply -n jobs -f -

# Put the worker's IAM role on this account. The last policy below confines only this name.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: holdfast-worker
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: holdfast-worker
rules:
  # A pod marks itself, and lists its siblings to agree on which of them should yield.
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, patch]
  # It yields when its ReplicaSet has more pods than it wants.
  - apiGroups: [apps]
    resources: [replicasets]
    verbs: [get, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: holdfast-worker
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: holdfast-worker}
subjects:
  - {kind: ServiceAccount, name: holdfast-worker}
---
# It also yields when its node is cordoned or tainted for removal.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: holdfast-worker
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: holdfast-worker-default
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: holdfast-worker}
subjects:
  - kind: ServiceAccount
    name: holdfast-worker
    namespace: default
---
# Stops the eviction of a busy pod, by kubectl drain, Karpenter or a node upgrade.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: holdfast-busy
spec:
  # Not "maxUnavailable: 0" or "100%". Those count from the Deployment's replicas,
  # and so allow evictions during a scale-down.
  minAvailable: 1000000
  selector:
    matchLabels:
      holdfast/busy: "true"
---
# Stops a scale-down or a rollout from deleting a busy pod, since those ignore budgets.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: holdfast-busy
spec:
  matchConstraints:
    objectSelector:
      matchExpressions:
        - {key: holdfast/busy, operator: Exists}
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [pods]
        operations: [DELETE, UPDATE]
  validations:
    - expression: >-
        request.operation != 'DELETE' ||
        request.userInfo.username != 'system:serviceaccount:kube-system:replicaset-controller'
      message: the pod is running a job, and will be deleted when that ends
    # A starting pod tries this value in a dry run, and warns if nothing refuses it.
    - expression: >-
        request.operation != 'UPDATE' ||
        object.metadata.?labels[?'holdfast/busy'].orValue('') != 'probe'
      message: the policy is in force
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: holdfast-busy
spec:
  policyName: holdfast-busy
  validationActions: [Deny]
---
# The Role alone would let a worker change any pod in its namespace, even its image.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: holdfast-own-marks
spec:
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [pods]
        operations: [UPDATE]
  matchConditions:
    - name: worker
      expression: request.userInfo.username.matches('^system:serviceaccount:[^:]+:holdfast-worker$')
  variables:
    - {name: labels, expression: "object.metadata.?labels.orValue({})"}
    - {name: oldLabels, expression: "oldObject.metadata.?labels.orValue({})"}
    - {name: annotations, expression: "object.metadata.?annotations.orValue({})"}
    - {name: oldAnnotations, expression: "oldObject.metadata.?annotations.orValue({})"}
  validations:
    - expression: >-
        request.userInfo.?extra[?'authentication.kubernetes.io/pod-uid'].orValue([]) == [oldObject.metadata.uid]
      message: a worker may change only its own pod
    - expression: >-
        object.spec == oldObject.spec &&
        object.metadata.?generateName == oldObject.metadata.?generateName &&
        object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences &&
        object.metadata.?finalizers == oldObject.metadata.?finalizers
      message: a worker may change only its marks
    - expression: >-
        [variables.labels, variables.oldLabels].all(labels, labels.all(key,
          key == 'holdfast/busy' || variables.labels[?key] == variables.oldLabels[?key]))
      message: a worker may change no label but holdfast/busy
    - expression: >-
        [variables.annotations, variables.oldAnnotations].all(annotations, annotations.all(key,
          key == 'controller.kubernetes.io/pod-deletion-cost' || variables.annotations[?key] == variables.oldAnnotations[?key]))
      message: a worker may change no annotation but its deletion cost
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: holdfast-own-marks
spec:
  policyName: holdfast-own-marks
  validationActions: [Deny]
