package quiet_test

import (
	"bytes"
	"fmt"
	"log/slog"
	"strings"

	"github.com/holdfast/holdfast/internal/quiet"
)

func ExampleLogger() {
	var out bytes.Buffer
	log := quiet.Logger(slog.New(slog.NewTextHandler(&out, nil)))
	for range 1000 {
		log.Warn("poll failed")
		log.With("id", 7).Warn("renewal failed")
	}

	fmt.Println(strings.Count(out.String(), "\n"), "lines")
	// Output: 2 lines
}
