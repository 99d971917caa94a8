// Package jobkey says which key names a message's job, for the tracker and for the commands.
package jobkey

import (
	"cmp"

	"github.com/holdfast/holdfast/internal/attribute"
)

// Of returns the attribute holdfast-key, or else the message's id.
func Of(attributes attribute.Map, messageID string) string {
	return cmp.Or(attribute.Text(attributes, attribute.Key), messageID)
}
