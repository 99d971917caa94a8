package emulator

import (
	"cmp"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"strconv"
)

// JSONAPI serves a service that speaks the AWS JSON protocol.
type JSONAPI struct {
	cloud                        *Cloud
	service, target, contentType string
	operations                   map[string]operation
}

// operation returns any because each has an output type of its own.
type operation func(ctx context.Context, body []byte) (any, error)

// MountJSON mounts a service by its signing name, the prefix of its
// X-Amz-Target header and its protocol version: "sqs", "AmazonSQS", "1.0".
func (c *Cloud) MountJSON(service, target, version string) *JSONAPI {
	api := &JSONAPI{c, service, target, "application/x-amz-json-" + version, map[string]operation{}}
	c.Mount(service, api)
	return api
}

// Handle adds an operation to api. Its input and output go through encoding/json.
func Handle[In, Out any](api *JSONAPI, name string, f func(context.Context, *In) (*Out, error)) {
	action := api.service + ":" + name
	api.operations[api.target+"."+name] = func(ctx context.Context, body []byte) (any, error) {
		var in In
		if err := json.Unmarshal(body, &in); err != nil {
			return nil, Errorf(http.StatusBadRequest, "SerializationException", "%v", err)
		}
		var out *Out
		err := api.cloud.Do(ctx, action, func() (err error) {
			out, err = f(ctx, &in)
			return err
		})
		return out, err
	}
}

// ServeHTTP implements [http.Handler].
func (api *JSONAPI) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	out, err := api.call(r)
	status := http.StatusOK
	if err != nil {
		e := Reply(err)
		status, out = e.Status, map[string]string{"__type": cmp.Or(e.Type, e.Code), "message": e.Message}
		if r.Header.Get("X-Amzn-Query-Mode") == "true" {
			blame := "Sender"
			if e.Status >= http.StatusInternalServerError {
				blame = "Receiver"
			}
			w.Header().Set("X-Amzn-Query-Error", e.Code+";"+blame)
		}
	}
	body, err := json.Marshal(out)
	if err != nil {
		panic(err) // an output type that JSON cannot carry is a fault in the emulator
	}
	w.Header().Set("Content-Type", api.contentType)
	w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	w.WriteHeader(status)
	_, _ = w.Write(body) // the caller may have left
}

func (api *JSONAPI) call(r *http.Request) (any, error) {
	target := r.Header.Get("X-Amz-Target")
	op, ok := api.operations[target]
	if !ok || r.Method != http.MethodPost || r.Header.Get("Content-Type") != api.contentType {
		return nil, Errorf(http.StatusBadRequest, "UnknownOperationException", "the emulator does not serve %q this way", target)
	}
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return nil, err
	}
	return op(r.Context(), body)
}
