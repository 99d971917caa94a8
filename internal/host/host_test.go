package host_test

import (
	"net/http"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/stretchr/testify/assert"

	"github.com/holdfast/holdfast/internal/host"
	"github.com/holdfast/holdfast/internal/testground/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// Go never sends loopback to a proxy, so only inspection can show this.
func TestLocalCallsIgnoreProxies(t *testing.T) {
	transport := host.Of(aws.Config{}).Local.(*http.Client).Transport.(*http.Transport)
	assert.Nil(t, transport.Proxy)
}

func TestARealMachineNeverExpectsAStandInToAnswer(t *testing.T) {
	assert.False(t, host.Of(aws.Config{}).ExpectsMetadata(false))
}
