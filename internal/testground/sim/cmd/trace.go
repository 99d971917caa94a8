package main

import (
	"bufio"
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/holdfast/holdfast/internal/testground/sim"
)

// With maxJobs and maxJob, these limits are checked as a trace is read.
const (
	maxPreamble  = 64 << 10 // bytes up to the end of the header
	maxRow       = 4 << 20  // bytes, which leaves room for a column with SQS's largest body
	maxTraceSpan = 31 * 24 * time.Hour
)

func loadTrace(path string) ([]sim.Job, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	jobs, err := readTrace(file)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return jobs, nil
}

// readTrace returns at least one job. They are in the file's order, and their times count from the first row's.
func readTrace(file io.Reader) ([]sim.Job, error) {
	text := bufio.NewReaderSize(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), maxPreamble)
	h, err := readHeader(text)
	if err != nil {
		return nil, err
	}
	budget := &io.LimitedReader{R: text}
	rows, t := newRowReader(budget, h.separator), trace{header: h}
	for line := h.line; ; {
		budget.N = maxRow
		cells, err := rows.Read()
		if budget.N == 0 {
			return nil, fmt.Errorf("the row after line %d is longer than %d MiB: see that its quotes are closed", line, maxRow>>20)
		}
		if errors.Is(err, io.EOF) {
			return t.finish()
		}
		if bad, ok := errors.AsType[*csv.ParseError](err); ok {
			return nil, fmt.Errorf("line %d: %w", h.line+bad.StartLine, bad.Err)
		}
		if err != nil {
			return nil, err
		}
		line, _ = rows.FieldPos(0)
		line += h.line
		if err := t.add(line, cells); err != nil {
			return nil, fmt.Errorf("line %d: %w", line, err)
		}
	}
}

func newRowReader(text io.Reader, separator rune) *csv.Reader {
	rows := csv.NewReader(text)
	rows.Comma, rows.FieldsPerRecord, rows.ReuseRecord = separator, -1, true
	rows.TrimLeadingSpace = separator != '\t' // which would swallow empty cells
	return rows
}

// header is the row that names the columns.
type header struct {
	line          int
	separator     rune
	columns       int
	sent, seconds int
}

// readHeader reads up to the end of the first line that names both columns, between any of the separators.
func readHeader(text *bufio.Reader) (header, error) {
	start, err := text.Peek(maxPreamble)
	if err != nil && !errors.Is(err, io.EOF) {
		return header{}, err
	}
	line, size := 0, 0
	for row := range bytes.Lines(start) {
		line, size = line+1, size+len(row)
		if bytes.ContainsRune(bytes.TrimSpace(row), '\r') {
			continue // lines that end in CR alone would all read as one header
		}
		for _, separator := range ",;\t" {
			names, _ := newRowReader(bytes.NewReader(row), separator).Read() // a title need not be CSV
			for i, name := range names {
				names[i] = strings.ToLower(strings.TrimSpace(name))
			}
			h := header{line, separator, len(names), slices.Index(names, "sent"), slices.Index(names, "seconds")}
			if h.sent < 0 || h.seconds < 0 {
				continue
			}
			if slices.Contains(names[h.sent+1:], "sent") || slices.Contains(names[h.seconds+1:], "seconds") {
				return h, fmt.Errorf(`line %d: "sent" or "seconds" names two columns: rename one`, line)
			}
			_, err := text.Discard(size)
			return h, err
		}
	}
	return header{}, errors.New(`no header: want a CSV file with a line such as "sent,seconds" near its top, and each line ending in LF or CRLF`)
}

// trace collects the jobs of a file.
type trace struct {
	header
	jobs        []sim.Job
	origin      time.Time // the first row's time
	first, last time.Time
	lengths     lengthColumn
}

func (t *trace) add(line int, cells []string) error {
	filled := 0 // cells up to the last that is not blank
	for i, cell := range cells {
		if cells[i] = strings.TrimSpace(cell); cells[i] != "" {
			filled = i + 1
		}
	}
	switch {
	case filled == 0:
		return nil
	case filled > t.columns:
		return fmt.Errorf("the row has %d cells and the header %d: put quotes around a cell that holds %q", filled, t.columns, t.separator)
	case len(cells) <= max(t.sent, t.seconds):
		return fmt.Errorf("the row has only %d of the header's %d cells", len(cells), t.columns)
	case len(t.jobs) == maxJobs:
		return fmt.Errorf("a trace may have %d jobs: cut it to a shorter time", maxJobs)
	}
	sent, err := parseTime(cells[t.sent])
	if err != nil {
		return fmt.Errorf("sent is %.40q: %w", cells[t.sent], err)
	}
	length, err := t.lengths.parse(line, cells[t.seconds])
	if err != nil {
		return fmt.Errorf("seconds is %.40q: %w", cells[t.seconds], err)
	}
	if len(t.jobs) == 0 {
		t.origin, t.first, t.last = sent, sent, sent
	}
	if sent.Before(t.first) {
		t.first = sent
	} else if sent.After(t.last) {
		t.last = sent
	}
	if t.last.Sub(t.first) > maxTraceSpan {
		return fmt.Errorf("the jobs now run from %s to %s, and a trace may cover %d days",
			t.first.Format(time.RFC3339), t.last.Format(time.RFC3339), maxTraceSpan/(24*time.Hour))
	}
	t.jobs = append(t.jobs, sim.Job{At: sent.Sub(t.origin), Length: length})
	return nil
}

func (t *trace) finish() ([]sim.Job, error) {
	if len(t.jobs) == 0 {
		return nil, fmt.Errorf("there are no jobs below the header on line %d", t.line)
	}
	return t.jobs, t.lengths.doubt(t.separator)
}
