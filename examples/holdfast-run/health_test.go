package main

import (
	"errors"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/holdfast/holdfast/protect"
)

func TestOutageFailsHealthAndNotLiveness(t *testing.T) {
	h := healthHandler(
		func() error { return errors.New("polls have failed") },
		func() protect.Status { return protect.Status{Kind: protect.KindECS, Protected: true} },
	).ServeHTTP

	assert.HTTPStatusCode(t, h, http.MethodGet, "/livez", nil, http.StatusOK)
	assert.HTTPStatusCode(t, h, http.MethodGet, "/healthz", nil, http.StatusServiceUnavailable)
	assert.JSONEq(t, `{"healthy": false, "error": "polls have failed", "protection": "ecs", "protected": true, "yielding": false}`,
		assert.HTTPBody(h, http.MethodGet, "/healthz", nil))
	assert.HTTPBodyContains(t, h, http.MethodGet, "/health", nil, "/livez or /healthz")
}
