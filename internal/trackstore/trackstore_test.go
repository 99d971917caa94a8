package trackstore_test

import (
	"fmt"
	"log"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/internal/emulator"
	"github.com/holdfast/holdfast/internal/emulator/dynamoemu"
	"github.com/holdfast/holdfast/internal/testground/testenv"
	"github.com/holdfast/holdfast/internal/trackstore"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func ExampleOpen() {
	store, err := trackstore.Open("postgres://app:secret@127.0.0.1:1/jobs?sslmode=require", aws.Config{})
	if err != nil {
		log.Fatal(err)
	}
	defer store.Close()
	fmt.Println(store)
	// Output: postgres://127.0.0.1:1/jobs
}

func TestATableMayBeNamedAsPeopleTypeIt(t *testing.T) {
	cloud := emulator.New()
	dynamoemu.New(cloud, "jobs")
	const arn = "arn:aws:dynamodb:us-east-1:123456789012:table/jobs"
	for _, spec := range []string{"dynamodb:jobs", " DynamoDB: jobs\n", "dynamodb://jobs", "dynamodb:" + arn, arn} {
		store, err := trackstore.Open(spec, cloud.Config())
		require.NoError(t, err, spec)
		_, err = store.Load(t.Context(), "k")
		assert.NoError(t, err, spec)
		assert.NoError(t, store.Close())
	}
}

func TestARefusalNeverHoldsThePassword(t *testing.T) {
	for spec, want := range map[string]string{
		"":                                  "must be dynamodb:TABLE or postgres://",
		"host=127.0.0.1 password=secret":    "must be dynamodb:TABLE or postgres://",
		"mysql://app:secret@127.0.0.1/jobs": "must be dynamodb:TABLE or postgres://",
		"dynamodb:postgres://app:secret@127.0.0.1":      "DynamoDB table must be",
		"postgres://app:1/secret@127.0.0.1:1/jobs":      "percent-encode",
		"postgres://app:a@secret@127.0.0.1:1/jobs":      "percent-encode",
		"postgres://app:secret%zz@127.0.0.1:1/jobs":     "percent-encode",
		"postgres://127.0.0.1:x/jobs?password=secret":   "check its port",
		"postgres://app:secret@127.0.0.1:1?sslmode=odd": "its parameters",
	} {
		_, err := trackstore.Open(spec, aws.Config{})
		require.ErrorContains(t, err, want, spec)
		assert.NotContains(t, err.Error(), "secret")
	}
}

func TestAFailedConnectionNeverHoldsThePassword(t *testing.T) {
	for _, spec := range []string{"postgres://app:secret%2F@127.0.0.1:1/jobs", "PostgreSQL://127.0.0.1:1/jobs?user=app&password=secret"} {
		store, err := trackstore.Open(spec, aws.Config{})
		require.NoError(t, err)
		_, err = store.Load(t.Context(), "k")
		require.ErrorContains(t, err, "127.0.0.1:1")
		assert.NotContains(t, fmt.Sprintf("%+v %+v", err, store), "secret")
		assert.NoError(t, store.Close())
	}
}
