package attribute_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/internal/attribute"
)

// A record is either ignored whole, or believed and written back with the same meaning.
func FuzzRecord(f *testing.F) {
	const body = "render"
	for _, checkpoint := range [][]byte{nil, {}, {0, 255}} {
		r := attribute.Record{Version: 1, BodySHA256: attribute.HashBody(body), FirstID: "first", FirstSent: 1, Copies: 2, Checkpoint: checkpoint, LastError: "down"}
		f.Add(*r.Value().StringValue)
	}
	f.Add(`{"version":1e99,"checkpoint":[1,2]}`)
	f.Add("")

	f.Fuzz(func(t *testing.T, text string) {
		r := attribute.ReadRecord(attribute.Map{attribute.Copy: attribute.String(text)})
		if !r.Describes(body) {
			return
		}
		require.NotEmpty(t, r.FirstID)
		require.LessOrEqual(t, len(r.Checkpoint), attribute.MaxCheckpoint)
		require.Equal(t, r, attribute.ReadRecord(attribute.Map{attribute.Copy: r.Value()}))
	})
}
