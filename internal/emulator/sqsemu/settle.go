package sqsemu

import (
	"context"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"

	"github.com/holdfast/holdfast/internal/emulator"
)

// HandlePrefix starts every receipt handle, so that a test can look for leaks into logs.
const HandlePrefix = "AQEB"

const expiredReason = "The receipt handle has expired."

var (
	// Real handles are some 400 bytes long, which clients pay to parse and sign.
	handleStart = HandlePrefix + strings.Repeat("x", 356) + "+"
	entryID     = regexp.MustCompile(`^[A-Za-z0-9_-]{1,80}$`)
)

// handle names a message's latest receive.
func handle(m *message) string {
	return handleStart + m.fate.ID + "+" + strconv.Itoa(len(m.fate.Receives))
}

// open finds a handle's message, and tells whether the handle is its latest.
func (q *Queue) open(action, h string) (m *message, latest bool, _ *emulator.Error) {
	id, _, _ := strings.Cut(strings.TrimPrefix(h, handleStart), "+")
	if m = q.byID[id]; m == nil || !strings.HasPrefix(h, handleStart) {
		return nil, false, emulator.Errorf(http.StatusNotFound, "ReceiptHandleIsInvalid", "The input receipt handle %q is not a valid receipt handle.", h)
	}
	if q.cfg.EntryFault != nil {
		if err := q.cfg.EntryFault(action, id); err != nil {
			return nil, false, err
		}
	}
	latest = h == handle(m)
	if q.fifo && (!latest || m.fate.State == Visible || m.fate.State > Deleted) {
		return nil, false, invalid("Value %s for parameter ReceiptHandle is invalid. Reason: %s", h, expiredReason)
	}
	return m, latest, nil
}

func (q *Queue) delete(ctx context.Context, h string) *emulator.Error {
	q.mu.Lock()
	defer q.mu.Unlock()
	m, latest, err := q.open("sqs:DeleteMessage", h)
	if err == nil && m.fate.State < Deleted && (latest || q.cfg.HonorStaleHandles) {
		m.fate.DeletedBy = emulator.Caller(ctx)
		q.move(m, Deleted)
		q.answerPolls()
	}
	return err
}

func (q *Queue) change(ctx context.Context, h string, timeout time.Duration) *emulator.Error {
	q.mu.Lock()
	defer q.mu.Unlock()
	m, latest, err := q.open("sqs:ChangeMessageVisibility", h)
	switch {
	case err != nil:
		return err
	case m.fate.State >= Deleted:
		return invalid("Value %s for parameter ReceiptHandle is invalid. Reason: Message does not exist or is not available for visibility timeout change.", h)
	case !latest && q.cfg.HonorStaleHandles:
		return nil
	case !latest:
		return &emulator.Error{Status: http.StatusBadRequest, Code: "AWS.SimpleQueueService.MessageNotInflight", Type: "MessageNotInflight", Message: "The message referred to isn't in flight."}
	case timeout < 0 || time.Since(m.requested)+timeout > maxHidden:
		return invalid("Value %.0f for parameter VisibilityTimeout is invalid. Reason: Total VisibilityTimeout for the message is beyond the limit [43200 seconds].", timeout.Seconds())
	}
	m.fate.Changes = append(m.fate.Changes, Change{time.Now(), timeout, emulator.Caller(ctx)})
	q.hide(m, InFlight, timeout)
	return nil
}

func (s *Service) deleteMessage(ctx context.Context, in *sqs.DeleteMessageInput) (*struct{}, error) {
	return s.single(in.QueueUrl, func(q *Queue) *emulator.Error { return q.delete(ctx, aws.ToString(in.ReceiptHandle)) })
}

func (s *Service) changeVisibility(ctx context.Context, in *sqs.ChangeMessageVisibilityInput) (*struct{}, error) {
	return s.single(in.QueueUrl, func(q *Queue) *emulator.Error {
		return q.change(ctx, aws.ToString(in.ReceiptHandle), seconds(in.VisibilityTimeout))
	})
}

func (s *Service) single(url *string, do func(*Queue) *emulator.Error) (*struct{}, error) {
	q, err := s.find(url)
	if err != nil {
		return nil, err
	}
	if err := do(q); err != nil {
		return nil, err
	}
	return &struct{}{}, nil
}

func (s *Service) deleteMessageBatch(ctx context.Context, in *sqs.DeleteMessageBatchInput) (*sqs.DeleteMessageBatchOutput, error) {
	ids := make([]string, len(in.Entries))
	for i, e := range in.Entries {
		ids[i] = aws.ToString(e.Id)
	}
	done, failed, err := s.batch(in.QueueUrl, ids, func(q *Queue, i int) *emulator.Error {
		return q.delete(ctx, aws.ToString(in.Entries[i].ReceiptHandle))
	})
	out := &sqs.DeleteMessageBatchOutput{Failed: failed, Successful: make([]types.DeleteMessageBatchResultEntry, len(done))}
	for i := range done {
		out.Successful[i].Id = &done[i]
	}
	return out, err
}

func (s *Service) changeVisibilityBatch(ctx context.Context, in *sqs.ChangeMessageVisibilityBatchInput) (*sqs.ChangeMessageVisibilityBatchOutput, error) {
	ids := make([]string, len(in.Entries))
	for i, e := range in.Entries {
		ids[i] = aws.ToString(e.Id)
	}
	done, failed, err := s.batch(in.QueueUrl, ids, func(q *Queue, i int) *emulator.Error {
		return q.change(ctx, aws.ToString(in.Entries[i].ReceiptHandle), seconds(in.Entries[i].VisibilityTimeout))
	})
	out := &sqs.ChangeMessageVisibilityBatchOutput{Failed: failed, Successful: make([]types.ChangeMessageVisibilityBatchResultEntry, len(done))}
	for i := range done {
		out.Successful[i].Id = &done[i]
	}
	return out, err
}

func (s *Service) batch(url *string, ids []string, do func(q *Queue, i int) *emulator.Error) (done []string, failed []types.BatchResultErrorEntry, _ error) {
	q, err := s.find(url)
	if err != nil {
		return nil, nil, err
	}
	if name := batchFault(ids); name != "" {
		return nil, nil, batchError(name)
	}
	failed = []types.BatchResultErrorEntry{}
	for i, id := range ids {
		err := do(q, i)
		if err == nil {
			done = append(done, id)
			continue
		}
		code := err.Code
		if strings.HasSuffix(err.Message, expiredReason) {
			code = "ReceiptHandleIsInvalid" // the same fault has another code inside a batch
		}
		failed = append(failed, types.BatchResultErrorEntry{Id: &id, Code: &code, Message: &err.Message, SenderFault: err.Status < http.StatusInternalServerError})
	}
	return done, failed, nil
}

func batchError(name string) *emulator.Error {
	return &emulator.Error{Status: http.StatusBadRequest, Code: "AWS.SimpleQueueService." + name, Type: name, Message: "The batch is not valid."}
}

// batchFault names the error that fails a whole batch, if there is one.
func batchFault(ids []string) string {
	switch {
	case len(ids) == 0:
		return "EmptyBatchRequest"
	case len(ids) > maxBatch:
		return "TooManyEntriesInBatchRequest"
	}
	for i, id := range ids {
		if !entryID.MatchString(id) {
			return "InvalidBatchEntryId"
		}
		if slices.Contains(ids[:i], id) {
			return "BatchEntryIdsNotDistinct"
		}
	}
	return ""
}
