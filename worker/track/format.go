package track

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/holdfast/holdfast/internal/attribute"
)

// This file is the stored format. Every later release must read it, so a field may be added, and never changed.
const (
	formatVersion = 1
	// maxKey keeps a name and a key together well inside what databases can index.
	maxKey = 256
	// maxLastError is room for a chain of wrapped errors.
	maxLastError = 1 << 10
	// keepUnfinished outlasts the longest retention of a queue and then of its dead-letter queue.
	keepUnfinished = 28 * 24 * time.Hour
)

var errUnreadable = errors.New("its record cannot be read")

// storeKey hashes a key that a database might refuse, since a refusal would look like an outage.
func storeKey(name, key string) string {
	if storable(key) {
		return name + "/" + key
	}
	return name + "#" + attribute.HashBody(key)
}

func storable(text string) bool {
	return len(text) <= maxKey && utf8.ValidString(text) && !strings.ContainsFunc(text, unicode.IsControl)
}

// jobData is the JSON in [Record.Data]. The zero value is a job with no record.
// Times are Unix milliseconds, and 0 is none.
type jobData struct {
	Version    int    `json:"version"`
	State      State  `json:"state"`      // as it was written: see stateAt
	BodySHA256 string `json:"bodySha256"` // "" if it was cancelled before any worker saw it
	Owner      string `json:"owner"`      // the token of the run that has the claim
	Until      int64  `json:"until"`      // when the claim ends
	Cancel     bool   `json:"cancel"`
	Checkpoint []byte `json:"checkpoint"`
	Note       string `json:"note"`
	LastError  string `json:"lastError"`
	Machine    string `json:"machine"`
	MessageID  string `json:"messageId"`
	Runs       int    `json:"runs"`
	Started    int64  `json:"started"`
	Updated    int64  `json:"updated"`
}

// decode treats an expired record as absent, since stores delete late.
func decode(r Record, now time.Time) (job jobData, _ error) {
	if r.Version == 0 || r.expired(now) {
		return jobData{}, nil
	}
	err := json.Unmarshal(r.Data, &job)
	switch {
	case job.Version > formatVersion:
		return jobData{}, fmt.Errorf("%w: it has version %d of the format: upgrade Holdfast", errUnreadable, job.Version)
	case err != nil || job.Version != formatVersion || !slices.Contains([]State{Waiting, Running, Done, Failed, Cancelled}, job.State):
		return jobData{}, fmt.Errorf("%w: it is garbled: delete it from the store to let the job run", errUnreadable)
	}
	return job, nil
}

func (job jobData) encode() []byte {
	data, _ := json.Marshal(job) // strings, numbers and bytes cannot fail
	return data
}

// stateAt allows for a run that crashed, and so never wrote its end.
func (job jobData) stateAt(now time.Time) State {
	switch {
	case job.State == "":
		return Unknown
	case job.State != Running || now.UnixMilli() < job.Until:
		return job.State
	case job.Cancel:
		return Cancelled
	}
	return Waiting
}

func (job jobData) describe(now time.Time) Job {
	return Job{
		State: job.stateAt(now), Note: job.Note, LastError: job.LastError, Machine: job.Machine, MessageID: job.MessageID,
		Runs: job.Runs, Started: timeOf(job.Started), Updated: timeOf(job.Updated),
	}
}

func timeOf(unixMilli int64) time.Time {
	if unixMilli == 0 {
		return time.Time{}
	}
	return time.UnixMilli(unixMilli)
}
