package asgemu

import (
	"crypto/rand"
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"path"
	"strconv"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/autoscaling/types"

	"github.com/holdfast/holdfast/internal/emulator"
)

const (
	tokenHeader = "X-Aws-Ec2-Metadata-Token"
	ttlHeader   = "X-Aws-Ec2-Metadata-Token-Ttl-Seconds"
	maxTokenTTL = 6 * 60 * 60
)

// metadata is what an instance can learn about itself.
type metadata struct {
	tokens          map[string]time.Time // to their expiry; a stop or a hibernation voids them
	booted          time.Time
	target, stale   types.LifecycleState
	aimed           time.Time
	reclaim, warned time.Time
	overrides       map[string]string
}

// SetMetadata makes a path below /latest/meta-data/ answer with text, such as a garbled notice.
func (i *Instance) SetMetadata(path, text string) (undo func()) {
	i.s.mu.Lock()
	defer i.s.mu.Unlock()
	if i.metadata.overrides == nil {
		i.metadata.overrides = map[string]string{}
	}
	i.metadata.overrides["meta-data/"+path] = text
	return func() {
		i.s.mu.Lock()
		defer i.s.mu.Unlock()
		delete(i.metadata.overrides, "meta-data/"+path)
	}
}

// aim changes target-lifecycle-state.
func (i *Instance) aim(target types.LifecycleState) {
	m := &i.metadata
	m.stale, m.target, m.aimed = i.shownTarget(), target, time.Now()
}

func (i *Instance) shownTarget() types.LifecycleState {
	if m := &i.metadata; m.stale != "" && time.Since(m.aimed) < i.cfg.TargetLag {
		return m.stale
	}
	return i.metadata.target
}

// mountMetadata serves IMDSv2 alone. The action of a call is "imds:" and the last
// part of its path: "imds:token", "imds:target-lifecycle-state", "imds:instance-action".
func (s *Service) mountMetadata() {
	s.cloud.MountPath("PUT /latest/api/token", s.serveMetadata((*Instance).issueToken))
	s.cloud.MountPath("GET /latest/{path...}", s.serveMetadata((*Instance).read))
}

func (s *Service) serveMetadata(f func(*Instance, http.Header, *http.Request) (string, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		i := s.Instance(emulator.Caller(r.Context()))
		var text string
		err := s.cloud.Do(r.Context(), "imds:"+path.Base(r.URL.Path), func() (err error) {
			if i == nil {
				return emulator.ErrConnectionLost // only an instance has metadata
			}
			if i.cfg.HopLimitOne && r.Method == http.MethodPut {
				<-r.Context().Done()
				return r.Context().Err()
			}
			s.mu.Lock()
			defer s.mu.Unlock()
			text, err = f(i, w.Header(), r)
			return err
		})
		w.Header().Set("Content-Type", "text/plain")
		if err != nil {
			w.WriteHeader(emulator.Reply(err).Status)
			return
		}
		_, _ = io.WriteString(w, text) // the caller may have left
	}
}

func (i *Instance) issueToken(reply http.Header, r *http.Request) (string, error) {
	ttl, err := strconv.Atoi(r.Header.Get(ttlHeader))
	if err != nil || ttl < 1 || ttl > maxTokenTTL {
		return "", &emulator.Error{Status: http.StatusBadRequest}
	}
	m, token := &i.metadata, rand.Text()
	if m.tokens == nil {
		m.tokens = map[string]time.Time{}
	}
	maps.DeleteFunc(m.tokens, func(_ string, expiry time.Time) bool { return time.Now().After(expiry) })
	m.tokens[token] = time.Now().Add(time.Duration(ttl) * time.Second)
	reply.Set(ttlHeader, strconv.Itoa(ttl))
	return token, nil
}

func (i *Instance) read(_ http.Header, r *http.Request) (string, error) {
	if !time.Now().Before(i.metadata.tokens[r.Header.Get(tokenHeader)]) {
		return "", &emulator.Error{Status: http.StatusUnauthorized}
	}
	if text, ok := i.metadata.overrides[r.PathValue("path")]; ok {
		return text, nil
	}
	if text := i.lookUp(r.PathValue("path")); text != "" {
		return text, nil
	}
	return "", &emulator.Error{Status: http.StatusNotFound}
}

func (i *Instance) lookUp(path string) string {
	switch m := &i.metadata; {
	case path == "meta-data/instance-id":
		return i.ID
	case path == "meta-data/placement/region":
		return emulator.Region
	case path == "meta-data/autoscaling/target-lifecycle-state" && time.Since(i.launched) >= i.cfg.TargetMissing:
		return string(i.shownTarget())
	case path == "meta-data/spot/instance-action" && !m.reclaim.IsZero():
		return object(map[string]string{"action": "terminate", "time": stamp(m.reclaim)})
	case path == "meta-data/events/recommendations/rebalance" && !m.warned.IsZero():
		return object(map[string]string{"noticeTime": stamp(m.warned)})
	case path == "dynamic/instance-identity/document":
		return object(map[string]string{
			"instanceId": i.ID, "accountId": emulator.Account, "region": emulator.Region, "availabilityZone": emulator.ZoneName(i.zone),
			"pendingTime": stamp(m.booted.Add(-i.cfg.Boot)),
		})
	}
	return ""
}

func object(members map[string]string) string {
	text, _ := json.Marshal(members) // strings cannot fail
	return string(text)
}

func stamp(t time.Time) string { return t.UTC().Format(time.RFC3339) }
