package connpool_test

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"

	"github.com/holdfast/holdfast/internal/connpool"
	"github.com/holdfast/holdfast/internal/testground/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func ExamplePool_For() {
	stock := awshttp.NewBuildableClient()
	tuned := stock.WithTransportOptions(func(t *http.Transport) { t.MaxIdleConnsPerHost = 3 })
	for _, given := range []aws.HTTPClient{stock, tuned, &http.Client{}} {
		var pool connpool.Pool
		fmt.Println("replaced:", pool.For(given) != given)
		pool.Close()
	}
	// Output:
	// replaced: true
	// replaced: false
	// replaced: false
}
