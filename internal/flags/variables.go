package flags

import (
	"strings"

	"github.com/urfave/cli/v3"

	"github.com/holdfast/holdfast/internal/setting"
)

const prefix = "HOLDFAST_"

// Variable returns the name of a flag's variable: HOLDFAST_JOB_TIMEOUT for job-timeout.
func Variable(flag string) string {
	return prefix + strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))
}

// Unknown is a variable that looks like a setting, and is none. Its value is left out, since it may be a secret.
type Unknown struct{ Name, Nearest string }

// UseVariables gives each of cmd's flags a variable in environ, which is as [os.Environ] returns it.
// It returns the other HOLDFAST_ variables that have a value.
func UseVariables(cmd *cli.Command, environ []string) (unknown []Unknown) {
	known := map[string]*variable{}
	for _, each := range cmd.Flags {
		if f, ok := each.(*Flag); ok {
			v := &variable{flag: f}
			f.Sources, known[v.Key()] = cli.NewValueSourceChain(v), v
		}
	}
	for _, entry := range environ {
		name, value, _ := strings.Cut(entry, "=")
		rest, ours := strings.CutPrefix(strings.ToUpper(name), prefix)
		if v := known[name]; v != nil {
			v.value = value
		} else if ours && setting.Clean(value) != "" {
			nearest := nearestFlag(cmd, strings.ReplaceAll(rest, "_", "-"))
			unknown = append(unknown, Unknown{name, Variable(strings.TrimPrefix(nearest, "-"))})
		}
	}
	return unknown
}

// nearestFlag returns the flag that was most likely meant, with one dash as in the manual.
func nearestFlag(cmd *cli.Command, typed string) string {
	return "-" + strings.TrimLeft(cli.SuggestFlag(cmd.Flags, strings.ToLower(typed), true), "-")
}

// variable is a [cli.ValueSource] and a [cli.EnvValueSource].
type variable struct {
	flag  *Flag
	value string
}

// Lookup is called only if the flag is not on the command line.
func (v *variable) Lookup() (string, bool) {
	v.flag.source = v.Key()
	return v.value, v.value != ""
}

func (v *variable) Key() string      { return Variable(v.flag.Name) }
func (v *variable) IsFromEnv() bool  { return true }
func (v *variable) String() string   { return v.Key() }
func (v *variable) GoString() string { return v.Key() }
