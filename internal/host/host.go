// Package host describes the machine that a process runs on: its environment
// variables and its way to the endpoints that only it can reach.
//
// In production that is the process's own environment. The emulator runs many
// machines in one process, so it attaches a description to each one's
// [aws.Config], where the SDK keeps its own view of the environment too.
package host

import (
	"net/http"
	"os"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
)

// Env is one machine.
type Env struct {
	// Getenv reads an environment variable.
	Getenv func(name string) string
	// Local reaches the ECS agent and instance metadata. It never uses a proxy,
	// which would answer for the wrong machine or not at all.
	Local aws.HTTPClient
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
	return Env{Getenv: os.Getenv, Local: &http.Client{Transport: direct}}
}

// Attach returns a copy of cfg for which [Of] returns e.
func (e Env) Attach(cfg aws.Config) aws.Config {
	cfg.ConfigSources = slices.Insert(slices.Clone(cfg.ConfigSources), 0, any(e))
	return cfg
}
