package asgemu

import (
	"bytes"
	"context"
	"encoding/xml"
	"fmt"
	"net/http"
	"net/url"
	"reflect"
	"strconv"
	"strings"
	"time"

	"github.com/holdfast/holdfast/internal/emulator"
)

const apiVersion = "2011-01-01"

type operation func(ctx context.Context, form url.Values) (reflect.Value, error)

// Handle adds an operation to s, before the first call. In and Out are the SDK's
// types for it, whose field names are those on the wire. Calls to f are concurrent.
func Handle[In, Out any](s *Service, name string, f func(context.Context, *In) (*Out, error)) {
	bucket := s.writes
	if strings.HasPrefix(name, "Describe") {
		bucket = s.reads
	}
	s.operations[name] = func(ctx context.Context, form url.Values) (reflect.Value, error) {
		var in In
		if err := decode(form, "", reflect.ValueOf(&in).Elem()); err != nil {
			return reflect.Value{}, err
		}
		for key := range form {
			return reflect.Value{}, invalid("Unknown parameter %s", key)
		}
		var out *Out
		err := s.cloud.Do(ctx, "autoscaling:"+name, func() (err error) {
			if !bucket.Take() {
				return s.throttle()
			}
			out, err = f(ctx, &in)
			return err
		})
		return reflect.ValueOf(out), err
	}
}

// handleLocked adds an operation that runs with s.mu held.
func handleLocked[In, Out any](s *Service, name string, f func(*In) (*Out, error)) {
	Handle(s, name, func(_ context.Context, in *In) (*Out, error) {
		s.mu.Lock()
		defer s.mu.Unlock()
		return f(in)
	})
}

func (s *Service) throttle() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.throttled++
	return emulator.Errorf(http.StatusBadRequest, "Throttling", "Rate exceeded")
}

func (s *Service) serveQuery(w http.ResponseWriter, r *http.Request) {
	var body bytes.Buffer
	w.Header().Set("Content-Type", "text/xml")
	if name, out, err := s.call(r); err != nil {
		e := emulator.Reply(err)
		type detail struct{ Code, Message string }
		encode(&body, "ErrorResponse", reflect.ValueOf(struct{ Error detail }{detail{e.Code, e.Message}}))
		w.WriteHeader(e.Status)
	} else {
		fmt.Fprintf(&body, `<%sResponse xmlns="http://autoscaling.amazonaws.com/doc/%s/">`, name, apiVersion)
		encode(&body, name+"Result", out)
		fmt.Fprintf(&body, "</%sResponse>", name)
	}
	_, _ = body.WriteTo(w) // the caller may have left
}

func (s *Service) call(r *http.Request) (name string, out reflect.Value, err error) {
	if err := r.ParseForm(); err != nil {
		return "", out, emulator.Errorf(http.StatusBadRequest, "MalformedQueryString", "%v", err)
	}
	name = r.PostForm.Get("Action")
	op, ok := s.operations[name]
	if !ok || r.PostForm.Get("Version") != apiVersion {
		return "", out, emulator.Errorf(http.StatusBadRequest, "InvalidAction", "the emulator does not serve %q this way", name)
	}
	r.PostForm.Del("Action")
	r.PostForm.Del("Version")
	out, err = op(r.Context(), r.PostForm)
	return name, out, err
}

// decode moves the parameters at and below key from form into v.
func decode(form url.Values, key string, v reflect.Value) error {
	if key != "" && !mentions(form, key) {
		return nil
	}
	if v.Kind() == reflect.Pointer {
		v.Set(reflect.New(v.Type().Elem()))
		v = v.Elem()
	}
	text := form.Get(key)
	form.Del(key)
	var err error
	switch at, isTime := reflect.TypeAssert[*time.Time](v.Addr()); {
	case isTime:
		*at, err = time.Parse(time.RFC3339, text)
	case v.Kind() == reflect.Struct:
		for field, value := range v.Fields() {
			if err := decode(form, strings.TrimPrefix(key+"."+field.Name, "."), value); err != nil {
				return err
			}
		}
	case v.Kind() == reflect.Slice:
		for n := 0; mentions(form, member(key, n)); n++ {
			v.Set(reflect.Append(v, reflect.Zero(v.Type().Elem())))
			if err := decode(form, member(key, n), v.Index(n)); err != nil {
				return err
			}
		}
	case v.Kind() == reflect.String:
		v.SetString(text)
	default:
		_, err = fmt.Sscan(text, v.Addr().Interface())
	}
	if err != nil {
		return invalid("Value %q at %s is malformed", text, key)
	}
	return nil
}

func member(key string, index int) string { return key + ".member." + strconv.Itoa(index+1) }

func mentions(form url.Values, key string) bool {
	for name := range form {
		if rest, ok := strings.CutPrefix(name, key); ok && (rest == "" || rest[0] == '.') {
			return true
		}
	}
	return false
}

// encode writes v as the element name, unless it is unset.
func encode(b *bytes.Buffer, name string, v reflect.Value) {
	if v.IsZero() {
		return
	}
	v = reflect.Indirect(v)
	b.WriteString("<" + name + ">")
	switch at, isTime := reflect.TypeAssert[time.Time](v); {
	case isTime:
		b.WriteString(at.UTC().Format("2006-01-02T15:04:05.000Z"))
	case v.Kind() == reflect.Struct:
		for field, value := range v.Fields() {
			if field.IsExported() {
				encode(b, field.Name, value)
			}
		}
	case v.Kind() == reflect.Slice:
		for n := range v.Len() {
			encode(b, "member", v.Index(n))
		}
	default:
		_ = xml.EscapeText(b, fmt.Append(nil, v)) // a buffer cannot fail
	}
	b.WriteString("</" + name + ">")
}
