package redact_test

import (
	"errors"
	"fmt"
	"log"
	"net/url"

	"github.com/holdfast/holdfast/internal/redact"
)

func ExampleURL() {
	u, err := redact.ParseURL("https://user:secret@localhost:8443/jobs?token=secret#secret")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(redact.URL(u))
	// Output: https://localhost:8443/jobs
}

func ExampleHTTPError() {
	cause := errors.New(`malformed HTTP status code "/jobs?token=secret"`)
	err := redact.HTTPError(&url.Error{Op: "Post", URL: "http://localhost/jobs?token=secret", Err: cause})
	fmt.Println(err, errors.Is(err, cause))
	// Output: malformed HTTP status code true
}
