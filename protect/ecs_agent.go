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

type taskMetadata struct{ Cluster, TaskARN, ServiceName, LaunchType, Group string }

type protectionRequest struct {
	ProtectionEnabled bool
	ExpiresInMinutes  *int32 `json:",omitempty"`
}

func (a agent) metadata(ctx context.Context) (taskMetadata, error) {
	ctx, cancel := context.WithTimeout(ctx, minCallTimeout)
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

// updateProtection succeeds only if the body confirms the change.
func (a agent) updateProtection(ctx context.Context, request protectionRequest) error {
	payload, _ := json.Marshal(request) // a boolean and a number cannot fail
	enabled, err := a.protection(ctx, http.MethodPut, payload)
	if err == nil && enabled != request.ProtectionEnabled {
		return errUnconfirmed
	}
	return err
}

// protection calls the protection endpoint, and returns the flag in its reply. A refusal is HTTP 200 too.
func (a agent) protection(ctx context.Context, method string, payload []byte) (enabled bool, err error) {
	status, body, err := a.call(ctx, method, a.url+"/task-protection/v1/state", payload)
	if err != nil {
		return false, err
	}
	var reply struct {
		Protection struct{ ProtectionEnabled *bool }
		Failure    *struct{ Reason, Detail string }
		Error      *struct{ Code, Message string }
	}
	switch err := json.Unmarshal(body, &reply); {
	case err != nil:
	case reply.Failure != nil:
		return false, refusedByECS(reply.Failure.Reason, reply.Failure.Detail)
	case reply.Error != nil:
		return false, &smithy.GenericAPIError{Code: reply.Error.Code, Message: reply.Error.Message}
	case status == http.StatusOK && reply.Protection.ProtectionEnabled != nil:
		return *reply.Protection.ProtectionEnabled, nil
	}
	return false, unexpected(status, body)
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
