package setting

import (
	"cmp"
	"runtime/debug"
)

// Version is the module's version as the go command stamped it: a tag, or a
// pseudo-version that ends in the commit. It is "(devel)" in a build outside Git.
func Version() string {
	var version string
	if info, ok := debug.ReadBuildInfo(); ok {
		version = info.Main.Version
	}
	return cmp.Or(version, "(devel)")
}
