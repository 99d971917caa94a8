// Package emulator is the ground that Holdfast's tests, demo and simulation
// stand on: one AWS account, reached by the real SDK over the real wire protocols.
//
// A [Cloud] routes calls, injects faults and runs processes. Each service is a
// sub-package that mounts itself on one. A Cloud is called in-process, which
// works on virtual time if it is made inside the [testing/synctest] bubble, or
// over loopback after [Cloud.Listen].
package emulator

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"strings"
	"sync"

	"github.com/aws/aws-sdk-go-v2/aws"
)

// The one account and Region.
const (
	Account = "123456789012"
	Region  = "us-east-1"
)

// inProcessURL names the cloud until it listens. Nothing dials it, and nothing would answer.
const inProcessURL = "http://127.0.0.1:1"

// Cloud is an emulated account. Mount every service, and call Listen if at all,
// before the first call.
type Cloud struct {
	gate

	ctx    context.Context
	cancel context.CancelFunc
	wg     sync.WaitGroup

	signed    map[string]http.Handler // by the service name in the signature
	unsigned  *http.ServeMux
	url       string
	transport http.RoundTripper
}

// New returns a cloud without services.
func New() *Cloud {
	c := &Cloud{signed: map[string]http.Handler{}, unsigned: http.NewServeMux(), url: inProcessURL}
	c.ctx, c.cancel = context.WithCancel(context.Background())
	c.transport = inProcess{c}
	return c
}

// Mount serves the requests that are signed for a service, such as "sqs".
func (c *Cloud) Mount(service string, h http.Handler) { c.signed[service] = h }

// MountPath serves unsigned requests, by an [http.ServeMux] pattern.
func (c *Cloud) MountPath(pattern string, h http.Handler) { c.unsigned.Handle(pattern, h) }

// ServeHTTP routes a request to its service. It checks no signature.
func (c *Cloud) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	// Credential=KEY/DATE/REGION/SERVICE/aws4_request
	_, credential, _ := strings.Cut(r.Header.Get("Authorization"), "Credential=")
	scope := strings.SplitN(credential, "/", 5)
	from := origin{caller: r.Header.Get(callerHeader), accessKey: scope[0]}
	r = r.WithContext(context.WithValue(r.Context(), originKey{}, from))
	if len(scope) < 5 {
		c.unsigned.ServeHTTP(w, r)
	} else if h, ok := c.signed[scope[3]]; ok {
		h.ServeHTTP(w, r)
	} else {
		http.Error(w, "the emulator has no service "+scope[3], http.StatusNotImplemented)
	}
}

// Listen serves the cloud on a free loopback port, and sends every later call through it.
func (c *Cloud) Listen() error {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return fmt.Errorf("emulator: %w", err)
	}
	server := &http.Server{Handler: c}
	transport := &http.Transport{MaxIdleConnsPerHost: 64}
	c.url, c.transport = "http://"+l.Addr().String(), transport
	c.Go(func(context.Context) { _ = server.Serve(l) }) // ends with ErrServerClosed
	c.Go(func(ctx context.Context) {
		<-ctx.Done()
		_ = server.Close()
		transport.CloseIdleConnections()
	})
	return nil
}

// URL is the endpoint of every service.
func (c *Cloud) URL() string { return c.url }

// Config reaches the cloud from a machine that is not on AWS.
func (c *Cloud) Config() aws.Config { return c.config(c.transport, nil) }

// Go runs f until the cloud closes, which ends f's context and waits for it.
func (c *Cloud) Go(f func(ctx context.Context)) { c.wg.Go(func() { f(c.ctx) }) }

// Close kills every process, stops every scheduler and waits for them all.
func (c *Cloud) Close() {
	c.cancel()
	c.wg.Wait()
}
