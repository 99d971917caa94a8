package main

import (
	"fmt"
	"io"
	"slices"
	"strings"
)

var columns = []struct {
	title, format string
	value         func(result) float64
}{
	{"msg/s", "%.0f", func(r result) float64 { return r.rate }},
	{"% of limit", "%.1f", func(r result) float64 { return 100 * r.ofLimit }},
	{"requests/msg", "%.3f", func(r result) float64 { return r.requests }},
	{"store calls/msg", "%.3f", func(r result) float64 { return r.storeCalls }},
	{"CPU µs/msg", "%.0f", func(r result) float64 { return r.cpu }},
	{"peak MiB", "%.0f", func(r result) float64 { return r.memory }},
	{"peak held", "%.0f", func(r result) float64 { return r.held }},
	{"repeats", "%.0f", func(r result) float64 { return r.repeats }},
	{"renewals/call", "%.1f", func(r result) float64 { return r.renewalBatch }},
}

// printHeader starts a Markdown table.
func printHeader(w io.Writer) {
	fmt.Fprintf(w, "| %-11s | %-18s |", "scenario", "consumer")
	for _, c := range columns {
		fmt.Fprintf(w, " %s |", c.title)
	}
	fmt.Fprintln(w, "\n|---|---|"+strings.Repeat("--:|", len(columns)))
}

// printRow prints the median of each column. A dash stands for a figure that does not apply, or is zero.
func printRow(w io.Writer, s scenario, who string, results []result) {
	fmt.Fprintf(w, "| %-11s | %-18s |", s.name, who)
	for _, c := range columns {
		values := make([]float64, len(results))
		for i, r := range results {
			values[i] = c.value(r)
		}
		text := "-"
		if m := median(values); m != 0 {
			text = fmt.Sprintf(c.format, m)
		}
		fmt.Fprintf(w, " %*s |", len([]rune(c.title)), text)
	}
	fmt.Fprintln(w)
}

func median(values []float64) float64 {
	slices.Sort(values)
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
}
