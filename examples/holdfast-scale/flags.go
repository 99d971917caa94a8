package main

import (
	"errors"
	"flag"
	"fmt"
	"slices"

	"github.com/holdfast/holdfast/internal/scaleflags"
)

// parse writes help if it is asked for, and then returns [flag.ErrHelp].
func (a app) parse(f *scaleflags.Set, args []string, synopsis string) error {
	err := f.Parse(args)
	switch {
	case errors.Is(err, flag.ErrHelp):
		fmt.Fprintf(a.stdout, "Usage: holdfast-scale %s -queue QUEUE (-ecs CLUSTER/SERVICE | -asg NAME) %s\n\n", f.Name(), synopsis)
		f.SetOutput(a.stdout)
		f.PrintDefaults()
		return err
	case err != nil:
		return usageError("%v; see holdfast-scale %s -h", err, f.Name())
	case f.NArg() > 0:
		return usageError("unexpected argument %q: every value follows a flag, and one with a space needs quotes", f.Arg(0))
	}
	for _, name := range f.Overridden {
		if len(f.Config.Queues) > 1 && slices.Contains([]string{"wait", "job", "groups"}, name) {
			return usageError("-%s is given twice, and is for every queue: give one queue its own as -queue NAME,%[1]s=VALUE", name)
		}
		fmt.Fprintf(a.stderr, "holdfast-scale: -%s is given twice, and only the last counts\n", name)
	}
	return nil
}
