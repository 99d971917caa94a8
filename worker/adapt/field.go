package adapt

import (
	"encoding/json"
	"math"
	"strconv"
	"strings"
	"time"
)

// field is a JSON value, or nil if it is absent. Its readers return zero for a value
// of the wrong type, so that a field which only informs cannot fail a job.
type field []byte

// UnmarshalJSON keeps the value as it is.
func (f *field) UnmarshalJSON(text []byte) error {
	*f = append((*f)[:0], text...)
	return nil
}

func (f field) startsWith(c byte) bool { return len(f) > 0 && f[0] == c }

func (f field) text() string {
	if !f.startsWith('"') {
		return ""
	}
	var s string
	_ = json.Unmarshal(f, &s) // which cannot fail for a string that has been scanned
	return s
}

// integer also takes 5.0 and "5", as a relay that encodes an event again may write it.
func (f field) integer() int64 {
	if f == nil {
		return 0
	}
	n, err := strconv.ParseFloat(strings.Trim(string(f), `"`), 64)
	if exact := math.Abs(n) <= 1<<53; err != nil || !exact {
		return 0
	}
	return int64(n)
}

// time reads the forms of ISO 8601 that emulators write. One with no zone is in UTC.
func (f field) time() time.Time {
	if text := strings.Replace(strings.TrimSpace(f.text()), " ", "T", 1); text != "" {
		for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05", "2006-01-02T15:04:05Z0700"} {
			if t, err := time.Parse(layout, text); err == nil {
				return t.UTC()
			}
		}
	}
	return time.Time{}
}
