package adapt

import (
	"encoding/base64"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/holdfast/holdfast/worker"
)

// maxAttribute bounds an attribute's name and value together. With its prefix it
// fits Windows's limit on a variable, 32,767, which is the least of any system's.
const maxAttribute = 32_000

// attribute is a message attribute as text, for a header or a variable.
type attribute struct{ name, value string }

// flatten returns m's attributes, with binary values in base64. It fails where a
// job would otherwise miss one, or get one in place of another.
func flatten(m *worker.Message) ([]attribute, error) {
	flat := make([]attribute, 0, len(m.Attributes))
	taken := make(map[string]string, len(m.Attributes))
	for _, name := range slices.Sorted(maps.Keys(m.Attributes)) {
		a := attribute{name, aws.ToString(m.Attributes[name].StringValue)}
		if data := m.Attributes[name].BinaryValue; len(data) > 0 {
			a.value = base64.StdEncoding.EncodeToString(data)
		}
		if size := len(a.name) + len(a.value); size > maxAttribute {
			return nil, fmt.Errorf("the attribute %.256q takes %d bytes, and the limit is %d: move it into the body", name, size, maxAttribute)
		}
		// Headers are held to this too, since CGI, WSGI, Rack and PHP make variables of them.
		if other, ok := taken[a.variable()]; ok {
			return nil, fmt.Errorf("the attributes %.256q and %.256q differ only in letter case or punctuation, so one would hide the other: rename one", other, name)
		}
		taken[a.variable()] = name
		flat = append(flat, a)
	}
	return flat, nil
}

// variable is the name in capitals, digits and underscores.
func (a attribute) variable() string { return strings.ToUpper(sanitize(a.name, "")) }

// sanitize puts an underscore for each rune but ASCII's letters and digits, and those in keep.
func sanitize(name, keep string) string {
	return strings.Map(func(r rune) rune {
		if 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' || strings.ContainsRune(keep, r) {
			return r
		}
		return '_'
	}, name)
}
