package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	// maxMessage is SQS's limit for a body with its attributes.
	maxMessage = 1 << 20
	// maxLines at once fill the producer's ten calls of ten messages.
	maxLines = 100
)

// line is a line of input that is not blank, without its line ending.
type line struct {
	number  int // from 1
	text    string
	tooLong bool  // for any message, so text is empty
	readErr error // in place of this line and the rest
}

// check returns why l is not one job, if the way in which it was read shows that.
func (l line) check() error {
	switch {
	case l.tooLong:
		return fmt.Errorf("it is longer than SQS's limit of %d bytes", maxMessage)
	case strings.Contains(l.text, "\r"):
		return errors.New("it has a carriage return inside, and may be several jobs: end each line with LF or CRLF, or give it as the BODY")
	}
	return nil
}

// readLines reads input in the background, until its end or ctx's.
func readLines(ctx context.Context, input io.Reader) <-chan line {
	lines := make(chan line, maxLines)
	r := bufio.NewReaderSize(transform.NewReader(input, unicode.BOMOverride(transform.Nop)), maxMessage+len("\r\n"))
	go func() {
		defer close(lines)
		var err error
		for number := 1; err == nil; number++ {
			l := line{number: number}
			var text []byte
			for text, err = r.ReadSlice('\n'); errors.Is(err, bufio.ErrBufferFull); _, err = r.ReadSlice('\n') {
				l.tooLong, text = true, nil
			}
			// Files that were joined each bring their byte-order mark.
			l.text = strings.TrimPrefix(strings.TrimRight(string(text), "\r\n"), "\uFEFF")
			if err != nil && !errors.Is(err, io.EOF) {
				l.readErr = fmt.Errorf("reading standard input: %w", err)
			} else if !l.tooLong && strings.TrimSpace(l.text) == "" {
				continue
			}
			select {
			case lines <- l:
			case <-ctx.Done():
				return
			}
		}
	}()
	return lines
}

// nextLines waits for a line, and returns it with any others that are ready, so that a slow
// writer's jobs are not held back. It returns none at the end of the input, or of ctx.
func nextLines(ctx context.Context, lines <-chan line) (some []line) {
	for ctx.Err() == nil && (len(some) == 0 || len(some) < maxLines && len(lines) > 0) {
		select {
		case l, ok := <-lines:
			if !ok {
				return some
			}
			some = append(some, l)
		case <-ctx.Done():
		}
	}
	return some
}

// ranges writes rising numbers as "2, 5-7".
func ranges(numbers []int) string {
	var text strings.Builder
	for i, n := range numbers {
		switch {
		case i == 0:
			text.WriteString(strconv.Itoa(n))
		case numbers[i-1] != n-1:
			fmt.Fprintf(&text, ", %d", n)
		case i == len(numbers)-1 || numbers[i+1] != n+1:
			fmt.Fprintf(&text, "-%d", n)
		}
	}
	return text.String()
}
