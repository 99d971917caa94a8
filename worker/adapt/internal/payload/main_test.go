package payload_test

import (
	"testing"

	"github.com/holdfast/holdfast/internal/testground/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }
