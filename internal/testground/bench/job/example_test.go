package job_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/holdfast/holdfast/internal/testground/bench/job"
	"github.com/holdfast/holdfast/internal/testground/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func ExampleBody() {
	body := job.Body(100*time.Millisecond, 12)
	fmt.Printf("%q takes %v\n", body, job.Length(body))
	// Output: "100ms xxxxxx" takes 100ms
}
