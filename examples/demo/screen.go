package main

import (
	"fmt"
	"io"
	"strings"
	"time"
)

const barWidth = 24

// screen redraws a table on a terminal. Anywhere else it prints a line for each change.
type screen struct {
	out   io.Writer
	live  bool
	began time.Time
	drawn int               // lines of the table now on the terminal
	last  map[string]string // what was last printed about each thing
}

func newScreen(out io.Writer, live bool) *screen {
	return &screen{out: out, live: live, began: time.Now(), last: map[string]string{}}
}

// say prints a line above the table.
func (s *screen) say(format string, args ...any) {
	s.erase()
	fmt.Fprintf(s.out, "%4.1fs  %s\n", time.Since(s.began).Seconds(), fmt.Sprintf(format, args...))
}

// finish prints a line below the table.
func (s *screen) finish(format string, args ...any) {
	fmt.Fprintf(s.out, "\n%s\n", fmt.Sprintf(format, args...))
}

func (s *screen) erase() {
	if s.drawn > 0 {
		fmt.Fprintf(s.out, "\x1b[%dA\x1b[J", s.drawn)
		s.drawn = 0
	}
}

func (s *screen) show(machines []machine, jobs []job) {
	if !s.live {
		for _, m := range machines {
			s.change(m.name, m.state+when(m.protected, ", protected"))
		}
		for _, j := range jobs {
			s.change(j.name, j.state+when(0.5 <= j.progress && j.progress < 1, ", past halfway"))
		}
		return
	}
	var table strings.Builder
	table.WriteString("\n")
	for _, m := range machines {
		fmt.Fprintf(&table, "  %-9s %-*s %s\n", m.name, barWidth, m.state, when(m.protected, "\x1b[32mprotected\x1b[0m"))
	}
	table.WriteString("\n")
	for _, j := range jobs {
		done := int(j.progress * barWidth)
		fmt.Fprintf(&table, "  %-9s %s%s %s\n", j.name, strings.Repeat("█", done), strings.Repeat("░", barWidth-done), j.state)
	}
	s.erase()
	fmt.Fprint(s.out, table.String())
	s.drawn = strings.Count(table.String(), "\n")
}

func (s *screen) change(name, text string) {
	if s.last[name] != text {
		s.last[name] = text
		s.say("%-9s %s", name, text)
	}
}

func when(condition bool, text string) string {
	if condition {
		return text
	}
	return ""
}
