package protect

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/smithy-go"
)

// maxReply is far more than the metadata of a task with the most containers that ECS allows.
const maxReply = 1 << 20

// agent calls the endpoints that ECS gives each task. Either URL may be empty.
type agent struct {
	http             aws.HTTPClient
	url, metadataURL string
}

type taskMetadata struct{ Cluster, TaskARN, Group string }

type protectionRequest struct {
	ProtectionEnabled bool
	ExpiresInMinutes  *int32 `json:",omitempty"`
}

func (a agent) metadata(ctx context.Context) (taskMetadata, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	status, body, err := a.call(ctx, http.MethodGet, a.metadataURL+"/task", nil)
	if err != nil {
		return taskMetadata{}, err
	}
	var meta taskMetadata
	if json.Unmarshal(body, &meta) != nil || status != http.StatusOK || meta.Cluster == "" || meta.TaskARN == "" {
		return taskMetadata{}, unexpected(status, body)
	}
	return meta, nil
}

// updateProtection succeeds only if the body confirms the change: a refusal is HTTP 200 too.
func (a agent) updateProtection(ctx context.Context, request protectionRequest) error {
	payload, _ := json.Marshal(request) // a boolean and a number cannot fail
	status, body, err := a.call(ctx, http.MethodPut, a.url+"/task-protection/v1/state", payload)
	if err != nil {
		return err
	}
	var reply struct {
		Protection struct{ ProtectionEnabled *bool }
		Failure    *struct{ Reason, Detail string }
		Error      *struct{ Code, Message string }
	}
	err = json.Unmarshal(body, &reply)
	switch enabled := reply.Protection.ProtectionEnabled; {
	case err != nil:
	case reply.Failure != nil:
		return refusedByECS(reply.Failure.Reason, reply.Failure.Detail)
	case reply.Error != nil:
		return &smithy.GenericAPIError{Code: reply.Error.Code, Message: reply.Error.Message}
	case status == http.StatusOK && enabled != nil && *enabled == request.ProtectionEnabled:
		return nil
	}
	return unexpected(status, body)
}

func (a agent) call(ctx context.Context, method, url string, payload []byte) (status int, body []byte, err error) {
	request, err := http.NewRequestWithContext(ctx, method, url, bytes.NewReader(payload))
	if err != nil {
		return 0, nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	reply, err := a.http.Do(request)
	if err != nil {
		return 0, nil, err
	}
	defer reply.Body.Close()
	body, err = io.ReadAll(io.LimitReader(reply.Body, maxReply))
	return reply.StatusCode, body, err
}

func unexpected(status int, body []byte) error {
	return fmt.Errorf("unexpected reply from the ECS agent: HTTP %d %.200q", status, body)
}
