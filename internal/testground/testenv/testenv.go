// Package testenv keeps tests away from real AWS, instance metadata and Kubernetes.
// Every package whose tests use the SDK calls [Main] from its TestMain.
package testenv

import (
	"log"
	"os"
	"strings"
	"testing"

	"go.uber.org/goleak"
)

// Nowhere is a loopback address on which nothing listens.
const Nowhere = "http://127.0.0.1:1"

// Main seals the environment, runs the tests, and fails if they leave a goroutine behind.
func Main(m *testing.M) {
	Seal()
	goleak.VerifyTestMain(m)
}

// Seal replaces every variable through which the SDK or Holdfast could find a
// real account or machine. Child processes inherit the result.
func Seal() {
	for _, entry := range os.Environ() {
		name, _, _ := strings.Cut(entry, "=")
		if strings.HasPrefix(name, "AWS_") || strings.HasPrefix(name, "ECS_") || strings.HasPrefix(name, "KUBERNETES_") {
			must(os.Unsetenv(name))
		}
	}
	for name, value := range map[string]string{
		"AWS_ENDPOINT_URL":                  Nowhere,
		"AWS_EC2_METADATA_SERVICE_ENDPOINT": Nowhere,
		"AWS_EC2_METADATA_DISABLED":         "true",
		"AWS_ACCESS_KEY_ID":                 "test",
		"AWS_SECRET_ACCESS_KEY":             "test",
		"AWS_REGION":                        "us-east-1",
		"AWS_CONFIG_FILE":                   os.DevNull,
		"AWS_SHARED_CREDENTIALS_FILE":       os.DevNull,
		"HOLDFAST_SERVICE_ACCOUNT_DIR":      os.DevNull, // in which no token can be found
	} {
		must(os.Setenv(name, value))
	}
}

func must(err error) {
	if err != nil {
		log.Fatalf("sealing the test environment: %v", err)
	}
}
