//go:build unix

package process

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
)

// maxShebang is as much of a file as Linux reads to find its interpreter.
const maxShebang = 256

// signalGroup reports whether the group that p leads has a process left.
func signalGroup(p *os.Process, sig os.Signal) bool {
	number, ok := sig.(syscall.Signal)
	return ok && syscall.Kill(-p.Pid, number) == nil
}

// checkInterpreter finds the scripts that have the right to run and yet cannot.
func checkInterpreter(path string) error {
	f, err := os.Open(path)
	if err != nil {
		return nil // a binary needs no right to be read
	}
	defer f.Close()
	head, err := io.ReadAll(io.LimitReader(f, maxShebang))
	if err != nil {
		return err
	}
	line, _, _ := strings.Cut(string(head), "\n")
	shebang, isScript := strings.CutPrefix(line, "#!")
	words := strings.Fields(shebang)
	switch {
	case !isScript && bytes.Contains(head, []byte{0}):
		return nil
	case !isScript || len(words) == 0:
		return fmt.Errorf("%s is text that does not start with #! and an interpreter: add that line, or name the interpreter as the program", path)
	case strings.HasSuffix(line, "\r"):
		return fmt.Errorf("%s has Windows line ends, which spoil its #! line: save it with LF", path)
	}
	_, err = exec.LookPath(words[0])
	if err == nil && filepath.Base(words[0]) == "env" && len(words) == 2 && !strings.HasPrefix(words[1], "-") {
		_, err = exec.LookPath(words[1])
	}
	if err != nil {
		return fmt.Errorf("the interpreter of %s: %w", path, err)
	}
	return nil
}
