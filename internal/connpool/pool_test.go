package connpool

import (
	"testing"

	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/stretchr/testify/assert"
)

func TestThePoolKeepsAConnectionForEachOfHundredsOfCalls(t *testing.T) {
	var pool Pool
	pool.For(awshttp.NewBuildableClient())
	transport := pool.client.Transport.(oneWrite)
	assert.Equal(t, []int{512, 512}, []int{transport.MaxIdleConns, transport.MaxIdleConnsPerHost})
}
