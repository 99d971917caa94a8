package main

import (
	"fmt"
	"os"
	"testing"

	"github.com/holdfast/holdfast/internal/testground/testenv"
)

// asCommand makes the test binary the command, which spares the tests a build.
const asCommand = "TEST_AS_HOLDFAST_RUN"

func TestMain(m *testing.M) {
	if len(os.Args) == 3 && os.Args[1] == asApplication {
		serveApplication(os.Args[2])
	}
	if os.Getenv(asCommand) != "" {
		main() // in the sealed environment of the test that started it
	}
	testenv.Main(m)
}

// A flag wins over its variable, and what follows -- is the program's own.
func Example() {
	f, _, err := parse([]string{"-concurrency", "8", "--", "python3", "job.py", "-v"}, []string{"HOLDFAST_QUEUE=jobs", "HOLDFAST_CONCURRENCY=2"}, os.Stdout)
	fmt.Println(f.queues[0].text, f.worker.Concurrency, f.program, err)
	// Output: jobs 8 [python3 job.py -v] <nil>
}
