package main

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"golang.org/x/text/language"
	"golang.org/x/text/message"
)

// printTable writes Markdown that also lines up in a terminal.
func printTable(w io.Writer, header []string, rows [][]string) {
	aligned := tabwriter.NewWriter(w, 0, 0, 1, ' ', 0)
	rule := slices.Repeat([]string{"---"}, len(header))
	for _, row := range append([][]string{header, rule}, rows...) {
		fmt.Fprintf(aligned, "| %s\t|\n", strings.Join(row, "\t| "))
	}
	_ = aligned.Flush() // there is nowhere else to report to
}

func count(n int) string { return message.NewPrinter(language.English).Sprint(n) }

func span(d time.Duration) string {
	if d < 2*time.Minute {
		return fmt.Sprintf("%.0f s", d.Seconds())
	}
	return fmt.Sprintf("%.1f min", d.Minutes())
}
