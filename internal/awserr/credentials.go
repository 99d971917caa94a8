package awserr

import (
	"errors"
	"net/http"
	"strings"
	"time"

	smithyhttp "github.com/aws/smithy-go/transport/http"
)

// maxSkew is the SDK's threshold for blaming the clock. AWS allows five minutes or more.
const maxSkew = 4 * time.Minute

// BadCredentials reports whether AWS refused the caller's key, token or signature.
// It is false where the machine's clock is to blame, since the SDK corrects for
// that on a later call.
func BadCredentials(err error) bool {
	switch Code(err) {
	case "InvalidClientTokenId", "UnrecognizedClientException", "InvalidAccessKeyId", "InvalidToken", "InvalidSecurity",
		"ExpiredToken", "ExpiredTokenException", "IncompleteSignature", "IncompleteSignatureException",
		"MissingAuthenticationToken", "MissingAuthenticationTokenException":
		return true
	case "SignatureDoesNotMatch", "InvalidSignatureException", "AuthFailure":
		return !clockSkewed(err)
	}
	return false
}

// clockSkewed reports whether a signature was refused for its date. That has the
// same codes as a wrong secret key, so only the text or the reply's own date tells.
func clockSkewed(err error) bool {
	if text := err.Error(); strings.Contains(text, "Signature expired") || strings.Contains(text, "Signature not yet current") {
		return true
	}
	reply, ok := errors.AsType[*smithyhttp.ResponseError](err)
	if !ok || reply.Response == nil || reply.Response.Response == nil {
		return false
	}
	answered, dateErr := http.ParseTime(reply.Response.Header.Get("Date"))
	return dateErr == nil && answered.Sub(signedAt(reply.Response.Request)).Abs() > maxSkew
}

// signedAt is the date in a request's signature, which includes the SDK's correction.
func signedAt(request *http.Request) time.Time {
	if request != nil {
		if at, err := time.Parse("20060102T150405Z", request.Header.Get("X-Amz-Date")); err == nil {
			return at
		}
	}
	return time.Now()
}
