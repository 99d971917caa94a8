package process

import (
	"io"
	"os"
	"strings"
	"sync"
	"time"
)

const (
	// tailSize holds the end of a Python traceback, or the whole of a short one from Node.
	tailSize = 1 << 10
	// tailDelay bounds the wait for the end of the output, which a daemon that has left the group may hold open.
	tailDelay = 250 * time.Millisecond
)

// TailLabel comes between a program's failure and the end of its standard error.
// What must not show a program's output, such as a status page, cuts an error's text there.
const TailLabel = "; its standard error ended with: "

// Tail passes a program's output on, and remembers the end of it.
type Tail struct {
	// File is for the program to write to. It is a file, so that the wait for the program is none for its children.
	File *os.File

	drained chan struct{}
	mu      sync.Mutex
	last    []byte
	cut     bool // last starts in the middle of the output
}

// NewTail returns a tail that writes to w. The caller must call [Tail.Close].
func NewTail(w io.Writer) (*Tail, error) {
	pipe, file, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	t := &Tail{File: file, drained: make(chan struct{})}
	go func() { // ends with the last process that has File
		defer close(t.drained)
		defer pipe.Close()
		buffer := make([]byte, 4<<10)
		for {
			n, err := pipe.Read(buffer)
			if err != nil {
				return
			}
			t.remember(buffer[:n])
			_, _ = w.Write(buffer[:n]) // a log that is closed must not stop the job
		}
	}()
	return t, nil
}

func (t *Tail) remember(output []byte) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.last = append(t.last, output...)
	if extra := len(t.last) - tailSize; extra > 0 {
		t.last, t.cut = append(t.last[:0], t.last[extra:]...), true
	}
}

// Close returns the last lines, once the program's group has ended.
func (t *Tail) Close() string {
	_ = t.File.Close() // which cannot fail for a pipe
	select {
	case <-t.drained:
	case <-time.After(tailDelay):
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	text := strings.TrimSpace(strings.ToValidUTF8(string(t.last), ""))
	if _, wholeLines, ok := strings.Cut(text, "\n"); ok && t.cut {
		return wholeLines
	}
	return text
}
