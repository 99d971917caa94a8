package adapt_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/holdfast/holdfast/worker"
	"github.com/holdfast/holdfast/worker/adapt"
	"github.com/holdfast/holdfast/worker/workertest"
)

// try runs one message through a worker. In production, give the handler to [worker.New].
func try(handler worker.Handler, body string) workertest.State {
	var q workertest.Queue
	id := q.Send(body)
	if err := q.Run(context.Background(), handler, worker.Config{}); err != nil {
		log.Fatal(err)
	}
	return q.Fate(id).State
}

func ExampleJSON() {
	type Order struct{ ID int }
	handler := adapt.JSON(func(ctx context.Context, o Order) error {
		fmt.Println("shipping order", o.ID, "on try", adapt.Message(ctx).ReceiveCount)
		return nil
	})

	fmt.Println(try(handler, `{"id": 7}`))
	fmt.Println(try(handler, `not JSON`))
	// Output:
	// shipping order 7 on try 1
	// deleted
	// dead-lettered
}

func ExampleHTTP() {
	app := http.NewServeMux()
	app.HandleFunc("POST /jobs", func(_ http.ResponseWriter, r *http.Request) {
		job, _ := io.ReadAll(r.Body)
		fmt.Printf("%s from %s\n", job, r.Header.Get("X-Aws-Sqsd-Queue"))
	})

	handler, err := adapt.HTTP(app, "/jobs", adapt.HTTPConfig{Queue: "orders"})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(try(handler, `{"id": 7}`))
	// Output:
	// {"id": 7} from orders
	// deleted
}

func ExamplePost() {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		count := r.Header.Get("X-Aws-Sqsd-Receive-Count")
		fmt.Println("try", count)
		if count == "1" {
			w.Header().Set("Retry-After", "120")
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}))
	handler, err := adapt.Post(server.URL+"/jobs", adapt.HTTPConfig{})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(try(handler, `{"id": 7}`))
	server.Close()
	// Output:
	// try 1
	// try 2
	// deleted
}

func ExampleSNS() {
	handler := adapt.SNS(func(_ context.Context, m *worker.Message) error {
		fmt.Println(m.Body)
		return nil
	})

	try(handler, `{"Type": "Notification", "MessageId": "1", "Timestamp": "2026-03-01T10:00:00Z",
		"TopicArn": "arn:aws:sns:us-east-1:123456789012:orders", "Message": "published"}`)
	try(handler, `{"Message": "no envelope"}`)
	// Output:
	// published
	// {"Message": "no envelope"}
}

func ExampleS3() {
	handler := adapt.S3(func(_ context.Context, e adapt.S3Event) error {
		fmt.Printf("%s %s %q\n", e.Name, e.Bucket, e.Key)
		return nil
	})

	try(handler, `{"Records": [{"eventName": "ObjectCreated:Put",
		"s3": {"bucket": {"name": "photos"}, "object": {"key": "red+flower%2B1.jpg"}}}]}`)
	// Output:
	// ObjectCreated:Put photos "red flower+1.jpg"
}

func ExampleFromSNS() {
	handler := adapt.SNS(func(ctx context.Context, m *worker.Message) error {
		envelope, _ := adapt.FromSNS(ctx)
		fmt.Printf("%s, %s: %s\n", envelope.TopicARN, envelope.Subject, m.Body)
		return nil
	})

	try(handler, `{"Type": "Notification", "MessageId": "1", "Timestamp": "2026-03-01T10:00:00Z",
		"TopicArn": "arn:aws:sns:us-east-1:123456789012:orders", "Subject": "refund", "Message": "order 7"}`)
	// Output:
	// arn:aws:sns:us-east-1:123456789012:orders, refund: order 7
}

func ExampleEventBridge() {
	type Order struct{ ID int }
	handler := adapt.EventBridge(adapt.JSON(func(ctx context.Context, o Order) error {
		event, _ := adapt.FromEventBridge(ctx)
		fmt.Println(event.DetailType, o.ID, "from", event.Source)
		return nil
	}))

	try(handler, `{"version": "0", "id": "1", "detail-type": "Order placed", "source": "shop", "detail": {"id": 7}}`)
	// Output:
	// Order placed 7 from shop
}
