// Package kubernetes holds the tests that run real workers under a real control plane:
// etcd, kube-apiserver and kube-controller-manager, which they start on loopback.
// The tests play the scheduler and the kubelet, and SQS is emulated.
//
// They need Linux and the build tag "kubernetes". `make kubernetes` runs them.
package kubernetes
