package adapt

import (
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/holdfast/holdfast/worker"
)

// maxReplyText holds an error's message, or the top of an error page, and keeps a log line short.
const maxReplyText = 1024

// reply is what a web application answered.
type reply struct {
	status     int
	retryAfter string
	text       []byte // the start of the body
}

// Write takes the body.
func (r *reply) Write(p []byte) (int, error) {
	r.text = append(r.text, p[:min(len(p), maxReplyText-len(r.text))]...)
	return len(p), nil
}

// failure returns the job's error for a reply that is no 2xx. It has none of the application's own text.
func (r *reply) failure(now time.Time) error {
	err := errors.New(strings.TrimSpace(fmt.Sprintf("adapt: the reply was %d %s", r.status, http.StatusText(r.status))))
	if r.status/100 == 3 {
		err = fmt.Errorf("%w, and redirects are not followed", err)
	}
	retryAfter := strings.TrimSpace(r.retryAfter)
	// On overflow ParseUint gives its largest value, which the worker trims like any other.
	if seconds, bad := strconv.ParseUint(retryAfter, 10, 32); bad == nil || errors.Is(bad, strconv.ErrRange) {
		return worker.RetryAfter(time.Duration(seconds)*time.Second, err)
	}
	if at, bad := http.ParseTime(retryAfter); bad == nil {
		return worker.RetryAfter(max(0, at.Sub(now)), err)
	}
	if retryAfter != "" {
		return fmt.Errorf("%w; its Retry-After is neither whole seconds nor an HTTP date", err)
	}
	return err
}
