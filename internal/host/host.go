// Package host describes the machine that a process runs on: its environment
// variables, its hardware, and its way to the endpoints that only it can reach.
//
// In production that is the process's own environment. The emulator runs many
// machines in one process, so it attaches a description to each one's
// [aws.Config], where the SDK keeps its own view of the environment too.
package host

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"io/fs"
	"net/http"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
)

const (
	serviceAccountDir = "/var/run/secrets/kubernetes.io/serviceaccount"
	// pingTimeout is ample for a loaded API server, and replaces a dead connection within half a minute.
	pingTimeout = 15 * time.Second
)

// Env is one machine.
type Env struct {
	// Getenv reads an environment variable.
	Getenv func(name string) string
	// Local reaches the ECS agent and instance metadata. It never uses a proxy,
	// which would answer for the wrong machine or not at all.
	Local aws.HTTPClient
	// Sys is the machine's /sys. An emulated machine has none.
	Sys fs.FS
	// ServiceAccount is the folder in which Kubernetes puts a pod's token. An emulated machine has none.
	ServiceAccount fs.FS
	// Cluster returns a way to the Kubernetes API server that trusts only the given authority.
	Cluster func(authority *x509.CertPool) http.RoundTripper
}

// Of returns the machine that cfg was made for.
func Of(cfg aws.Config) Env {
	for _, source := range cfg.ConfigSources {
		if env, ok := source.(Env); ok {
			return env
		}
	}
	// These calls are seconds apart and cross no network, so a kept connection
	// would save nothing, and would be stale after a hibernation.
	direct := &http.Transport{DisableKeepAlives: true}
	return Env{
		Getenv: os.Getenv, Local: &http.Client{Transport: direct}, Sys: os.DirFS("/sys"), Cluster: clusterTransport,
		ServiceAccount: os.DirFS(cmp.Or(strings.TrimSpace(os.Getenv("HOLDFAST_SERVICE_ACCOUNT_DIR")), serviceAccountDir)),
	}
}

// clusterTransport uses no proxy, since only the cluster can reach its own addresses. All
// calls and watches share one connection, and pings find out when that has silently died.
func clusterTransport(authority *x509.CertPool) http.RoundTripper {
	return &http.Transport{
		TLSClientConfig: &tls.Config{RootCAs: authority}, TLSHandshakeTimeout: 2 * pingTimeout,
		ForceAttemptHTTP2: true, HTTP2: &http.HTTP2Config{SendPingTimeout: pingTimeout, PingTimeout: pingTimeout},
	}
}

// ExpectsMetadata reports whether instance metadata ought to answer, given that it
// is enabled. The hardware vouches only for EC2's standard endpoint: any other is a
// stand-in that may be down. The emulator enables metadata on instances alone.
func (e Env) ExpectsMetadata(standardEndpoint bool) bool {
	if e.Sys == nil {
		return true
	}
	begins := func(file, prefix string) bool {
		text, _ := fs.ReadFile(e.Sys, file) // most machines lack one or both
		return strings.HasPrefix(strings.ToLower(string(text)), prefix)
	}
	nitro, xen := begins("class/dmi/id/sys_vendor", "amazon ec2"), begins("hypervisor/uuid", "ec2")
	return standardEndpoint && (nitro || xen)
}

// Attach returns a copy of cfg for which [Of] returns e.
func (e Env) Attach(cfg aws.Config) aws.Config {
	cfg.ConfigSources = slices.Insert(slices.Clone(cfg.ConfigSources), 0, any(e))
	return cfg
}
