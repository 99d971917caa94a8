package attribute_test

import (
	"fmt"
	"time"

	"github.com/holdfast/holdfast/internal/attribute"
)

func ExampleReadRecord() {
	const body = "render film 7"
	written := attribute.Record{Version: 1, BodySHA256: attribute.HashBody(body), FirstID: "first", FirstSent: 1000, Written: 2000, Restarts: 3, Checkpoint: []byte("frame 120")}
	r := attribute.ReadRecord(attribute.Map{attribute.Copy: written.Value()})
	fmt.Println(r.Describes(body), r.Describes("another body"))

	sent := time.UnixMilli(r.Written).Add(time.Hour)
	fresh := r.Afresh(sent)
	fmt.Println(r.Redriven(sent), fresh.Restarts, string(fresh.Checkpoint))
	// Output:
	// true false
	// true 0 frame 120
}

func ExampleClean() {
	fmt.Printf("%+q\n", attribute.Clean("a\x00b\xffüü", 11))
	// Output: "a\ufffdb\ufffd\u00fc"
}
