package host_test

import (
	"net/http"
	"os"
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

// The folder is inspected, and not read.
func TestNoTestCanFindARealServiceAccount(t *testing.T) {
	assert.Equal(t, os.DirFS(os.DevNull), host.Of(aws.Config{}).ServiceAccount, "in a sealed environment")
	t.Setenv("HOLDFAST_SERVICE_ACCOUNT_DIR", "")
	assert.Equal(t, os.DirFS("/var/run/secrets/kubernetes.io/serviceaccount"), host.Of(aws.Config{}).ServiceAccount)
}
