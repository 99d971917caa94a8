package emulator

import (
	"errors"
	"fmt"
	"net/http"

	"github.com/aws/smithy-go"
)

// Error is an error reply from a service. It is a [smithy.APIError].
type Error struct {
	Status        int
	Code, Message string
	Type          string // the name of the modelled error, where that differs from Code
}

// Errorf returns an error reply.
func Errorf(status int, code, format string, args ...any) *Error {
	return &Error{Status: status, Code: code, Message: fmt.Sprintf(format, args...)}
}

// Error implements error.
func (e *Error) Error() string { return fmt.Sprintf("api error %s: %s", e.Code, e.Message) }

// ErrorCode implements [smithy.APIError].
func (e *Error) ErrorCode() string { return e.Code }

// ErrorMessage implements [smithy.APIError].
func (e *Error) ErrorMessage() string { return e.Message }

// ErrorFault implements [smithy.APIError].
func (e *Error) ErrorFault() smithy.ErrorFault {
	if e.Status >= http.StatusInternalServerError {
		return smithy.FaultServer
	}
	return smithy.FaultClient
}

// Reply returns the reply that a handler owes for err. Where none is owed,
// because the caller has left or the reply is to be lost, it drops the
// connection and does not return.
func Reply(err error) *Error {
	reply, ok := errors.AsType[*Error](err)
	if !ok {
		panic(http.ErrAbortHandler)
	}
	return reply
}
