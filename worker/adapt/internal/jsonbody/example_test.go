package jsonbody_test

import (
	"fmt"
	"reflect"
	"time"

	"github.com/holdfast/holdfast/worker/adapt/internal/jsonbody"
)

func ExampleDecode() {
	var payment struct {
		Card int16
		Due  time.Time
	}
	fmt.Println(jsonbody.Decode(`{"card":4929173355}`, &payment))
	fmt.Println(jsonbody.Decode(`{"due":"tomorrow"}`, &payment))
	// Output:
	// the field Card has a JSON number that does not fit int16
	// the field Due has a value that does not fit time.Time
}

func ExampleShape_Fits() {
	shape := jsonbody.ShapeOf(reflect.TypeFor[struct{ Order int }]())
	fmt.Println(shape.Fits(`{"order":7,"note":"new"}`), shape.Fits(`{"payload":{"order":7}}`))
	// Output: true false
}
