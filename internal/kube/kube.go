// Package kube makes the few calls that a pod needs to its Kubernetes API server.
//
// It uses plain HTTPS. client-go would double the size of every program that
// imports package protect, on ECS too.
package kube

import (
	"cmp"
	"context"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"net/url"
	"strings"

	"github.com/holdfast/holdfast/internal/host"
)

// ErrNotPod means that the process does not run under Kubernetes.
var ErrNotPod = errors.New("KUBERNETES_SERVICE_HOST is not set")

// maxErrorReply is far more than the API server says about an error.
const maxErrorReply = 64 << 10

// Client calls the API server as one pod. It is safe for concurrent use.
type Client struct {
	// Namespace and Name are the pod's. Its host name may differ.
	Namespace, Name string

	server  string
	account fs.FS
	http    *http.Client
}

// Find returns a client for the pod that env describes. It makes no call.
func Find(env host.Env) (*Client, error) {
	address := strings.TrimSpace(env.Getenv("KUBERNETES_SERVICE_HOST"))
	port := cmp.Or(strings.TrimSpace(env.Getenv("KUBERNETES_SERVICE_PORT")), "443")
	switch {
	case address == "":
		return nil, ErrNotPod
	case env.ServiceAccount == nil:
		return nil, errors.New("there is no service account folder")
	}
	c := &Client{server: "https://" + net.JoinHostPort(address, port), account: env.ServiceAccount}
	token, err := c.token()
	if err != nil {
		return nil, err
	}
	if c.Namespace, c.Name = podOf(token); c.Namespace == "" || c.Name == "" {
		return nil, errors.New("the service account's token names no pod")
	}
	certificates, err := fs.ReadFile(c.account, "ca.crt")
	if err != nil {
		return nil, fmt.Errorf("reading the cluster's certificate: %w", err)
	}
	authority := x509.NewCertPool()
	if !authority.AppendCertsFromPEM(certificates) {
		return nil, errors.New("the service account's ca.crt holds no certificate")
	}
	c.http = &http.Client{Transport: env.Cluster(authority)}
	return c, nil
}

// token is read for each call, since the kubelet replaces it.
func (c *Client) token() (string, error) {
	token, err := fs.ReadFile(c.account, "token")
	if err != nil {
		return "", fmt.Errorf("reading the service account's token: %w", err)
	}
	return strings.TrimSpace(string(token)), nil
}

// podOf returns the pod that a token is bound to, if any.
func podOf(token string) (namespace, name string) {
	_, rest, _ := strings.Cut(token, ".")
	payload, _, _ := strings.Cut(rest, ".")
	var claims struct {
		Kubernetes struct {
			Namespace string
			Pod       struct{ Name string }
		} `json:"kubernetes.io"`
	}
	if json.NewDecoder(base64.NewDecoder(base64.RawURLEncoding, strings.NewReader(payload))).Decode(&claims) != nil {
		return "", ""
	}
	return claims.Kubernetes.Namespace, claims.Kubernetes.Pod.Name
}

// Close closes the client's idle connections. A later call opens another.
func (c *Client) Close() { c.http.CloseIdleConnections() }

// Error is a failure that the API server reported.
type Error struct {
	Code    int // an HTTP status
	Message string
}

func (e *Error) Error() string {
	return fmt.Sprintf("the Kubernetes API server answered %d: %s", e.Code, e.Message)
}

// Forbidden reports whether the API server refused the caller.
func Forbidden(err error) bool {
	e, ok := errors.AsType[*Error](err)
	return ok && e.Code == http.StatusForbidden
}

// open makes a request, and returns the body of a successful reply.
func (c *Client) open(ctx context.Context, method, path string, query url.Values, patch io.Reader) (io.ReadCloser, error) {
	token, err := c.token()
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, method, c.server+path, patch)
	if err != nil {
		return nil, err
	}
	request.URL.RawQuery = query.Encode()
	request.Header.Set("Authorization", "Bearer "+token)
	request.Header.Set("User-Agent", "holdfast")
	if patch != nil {
		request.Header.Set("Content-Type", "application/merge-patch+json")
	}
	reply, err := c.http.Do(request)
	if err != nil {
		return nil, err
	}
	if reply.StatusCode == http.StatusOK {
		return reply.Body, nil
	}
	defer reply.Body.Close()
	var status Error
	_ = json.NewDecoder(io.LimitReader(reply.Body, maxErrorReply)).Decode(&status) // a load balancer's reply has no message
	return nil, &Error{reply.StatusCode, cmp.Or(status.Message, http.StatusText(reply.StatusCode))}
}

// call makes a request, and decodes its reply.
func call[Reply any](ctx context.Context, c *Client, method, path string, query url.Values, patch io.Reader) (reply Reply, _ error) {
	body, err := c.open(ctx, method, path, query, patch)
	if err != nil {
		return reply, err
	}
	defer body.Close()
	text, err := io.ReadAll(body)
	if err == nil {
		err = json.Unmarshal(text, &reply)
	}
	if err != nil {
		return reply, fmt.Errorf("reading the Kubernetes API server's reply: %w", err)
	}
	return reply, nil
}

// watch calls seen with the named object as it is, and again at each change. It returns
// nil when the server ends the watch, which it does about once an hour.
func watch[Object any](ctx context.Context, c *Client, path, name string, seen func(Object)) error {
	// Version 0 begins with what the server has cached. Without it the server waits for its cache to
	// reach etcd's newest revision, which in a quiet cluster may never happen, and then answers 504.
	query := url.Values{"watch": {"1"}, "resourceVersion": {"0"}, "fieldSelector": {"metadata.name=" + name}}
	body, err := c.open(ctx, http.MethodGet, path, query, nil)
	if err != nil {
		return err
	}
	defer body.Close()
	for events := json.NewDecoder(body); ; {
		var event struct {
			Type   string
			Object json.RawMessage
		}
		switch err := events.Decode(&event); {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		}
		switch event.Type {
		case "ERROR":
			status := &Error{}
			return cmp.Or(json.Unmarshal(event.Object, status), error(status))
		case "ADDED", "MODIFIED":
			var object Object
			if err := json.Unmarshal(event.Object, &object); err != nil {
				return err
			}
			seen(object)
		}
	}
}
