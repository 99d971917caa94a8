package main

import (
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf16"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
)

const (
	eraseLine   = "\r\x1b[K"
	eraseScreen = "\x1b[H\x1b[2J"

	// progressEvery is often enough to look alive, and seldom enough to cost nothing over SSH.
	progressEvery = 100 * time.Millisecond
)

// console writes all that the command says, and lets no control character in it through.
// Results go to standard output, and all else to standard error. It is not safe for concurrent use.
type console struct {
	stdout, stderr                     io.Writer
	stdoutIsTerminal, stderrIsTerminal bool
	progressShown                      time.Time // zero if there is no progress line
}

// printf prints one line of the result.
func (c *console) printf(format string, args ...any) error {
	return c.writeLine(c.stdout, escape(fmt.Sprintf(format, args...), goEscape))
}

// printJSON prints one object of the result. Left alone, encoding/json passes DEL and the C1 controls.
func (c *console) printJSON(object any) error {
	text, err := json.Marshal(object)
	if err != nil {
		return err
	}
	return c.writeLine(c.stdout, escape(string(text), jsonEscape))
}

// notef says something about the result. If that fails, there is nowhere to say so.
func (c *console) notef(format string, args ...any) {
	_ = c.writeLine(c.stderr, "holdfast: "+escape(fmt.Sprintf(format, args...), goEscape))
}

// report notes each line of err, if there is one.
func (c *console) report(err error) {
	if err != nil {
		for line := range strings.SplitSeq(err.Error(), "\n") {
			c.notef("%s", line)
		}
	}
}

func (c *console) writeLine(w io.Writer, line string) error {
	c.clearProgress()
	_, err := io.WriteString(w, line+"\n")
	return err
}

// progressf shows a line that the next one replaces, on a terminal only.
func (c *console) progressf(format string, args ...any) {
	if c.stderrIsTerminal && time.Since(c.progressShown) >= progressEvery {
		fmt.Fprintf(c.stderr, eraseLine+format, args...)
		c.progressShown = time.Now()
	}
}

func (c *console) clearProgress() {
	if !c.progressShown.IsZero() {
		fmt.Fprint(c.stderr, eraseLine)
		c.progressShown = time.Time{}
	}
}

// escape spells out each character that a terminal might obey in place of showing it.
func escape(text string, spell func(rune) string) string {
	var out strings.Builder
	for _, r := range text {
		if unicode.IsGraphic(r) {
			out.WriteRune(r)
		} else {
			out.WriteString(spell(r))
		}
	}
	return out.String()
}

func goEscape(r rune) string { return strings.Trim(strconv.QuoteRune(r), "'") }

func jsonEscape(r rune) (text string) {
	for _, unit := range utf16.AppendRune(nil, r) {
		text += fmt.Sprintf(`\u%04x`, unit)
	}
	return text
}

// count returns "1 message" or "1,200 messages".
func count(n int, noun string) string {
	return humanize.Comma(int64(n)) + " " + english.PluralWord(n, noun, "")
}

// timestamp is in UTC, as AWS's logs are.
func timestamp(t time.Time) string { return t.UTC().Format(time.RFC3339) }

// timeAndAge returns "2026-03-01T10:00:00Z (25m0s ago)".
func timeAndAge(t time.Time) string {
	return fmt.Sprintf("%s (%v ago)", timestamp(t), max(time.Since(t), 0).Round(time.Second))
}
