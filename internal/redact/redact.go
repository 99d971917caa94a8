// Package redact keeps a URL's secrets, and the text of a reply, out of errors and logs.
// A URL's user, password, query and fragment may all be credentials. Its scheme, host and path may be shown.
package redact

import (
	"errors"
	"net/url"
	"strconv"
	"strings"
)

// URL returns u's scheme, host and path.
func URL(u *url.URL) string {
	return (&url.URL{Scheme: u.Scheme, Host: u.Host, Path: u.Path, RawPath: u.RawPath}).String()
}

// ParseURL reads an http or https URL. Its errors repeat no part of the text,
// since in a URL that is wrong a password can pass for any part.
func ParseURL(text string) (*url.URL, error) {
	const want = ": want one like http://localhost:8080/jobs"
	u, err := url.Parse(strings.TrimSpace(text))
	if err != nil {
		return nil, errors.New("the URL does not parse" + want + ", with any punctuation in a password percent-encoded")
	}
	if u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" {
		return nil, errors.New("the URL does not start with http:// or https:// and a host" + want)
	}
	if port, err := strconv.ParseUint(u.Port(), 10, 16); u.Port() != "" && (err != nil || port == 0) {
		return nil, errors.New("the URL's port is not from 1 to 65535")
	}
	return u, nil
}

// HTTPError returns an error of package net/http without the request's URL, and without
// what it quotes of a malformed reply, which may echo the request. The result wraps the cause.
func HTTPError(err error) error {
	if err == nil {
		return nil
	}
	if withURL, ok := errors.AsType[*url.Error](err); ok {
		err = withURL.Err
	}
	text, _, _ := strings.Cut(err.Error(), `"`)
	return WithText(strings.TrimRight(text, ": "), err)
}

// WithText returns an error that says only text, and in which [errors.Is] and [errors.As] still find cause.
func WithText(text string, cause error) error { return &redacted{text, cause} }

type redacted struct {
	text  string
	cause error
}

func (e *redacted) Error() string { return e.text }
func (e *redacted) Unwrap() error { return e.cause }
