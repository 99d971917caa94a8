package jsonbody

import (
	"bytes"
	"encoding/json"
	"iter"
)

// Members yields each key and value of a JSON object, or each element of an array with an empty key.
// It yields nothing for other JSON, and holds one value at a time, which lasts until the next.
func Members(text []byte) iter.Seq2[string, json.RawMessage] {
	return func(yield func(string, json.RawMessage) bool) {
		d := json.NewDecoder(bytes.NewReader(text))
		open, _ := d.Token()
		if _, ok := open.(json.Delim); !ok {
			return
		}
		var value json.RawMessage
		for d.More() {
			var key string
			if open == json.Delim('{') {
				token, _ := d.Token()
				key, _ = token.(string)
			}
			if d.Decode(&value) != nil || !yield(key, value) {
				return
			}
		}
	}
}
