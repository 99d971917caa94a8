package main

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
)

var (
	// decimal has a point or a comma, and no sign or thousands separator.
	decimal = regexp.MustCompile(`^(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?$`)
	// thousands is a decimal whose mark could also be a thousands separator.
	thousands = regexp.MustCompile(`^[1-9]\d{0,2}[.,]\d{3}$`)
	// dateAndClock splits a time whose date is three numbers.
	dateAndClock = regexp.MustCompile(`^(\d+)[-/.](\d+)[-/.](\d+)(?:T|,?\s+)(.+)$`)
)

// Unix times are taken from 1998 to 2286. That tells seconds from milliseconds,
// and both from a spreadsheet's day number or a date such as 20260301.
const firstUnix, lastUnix = 9e8, 1e10

var errNotATime = errors.New("want a time such as 2026-03-01T14:30:00Z or 2026-03-01 14:30:00, or Unix seconds or milliseconds")

// parseTime takes a time with no zone for UTC.
func parseTime(cell string) (time.Time, error) {
	// With an exponent, a spreadsheet has rounded the time to hours.
	if n, ok := parseDecimal(cell); ok && !strings.ContainsAny(cell, "eE") {
		for _, perSecond := range []float64{1, 1000} {
			if n >= firstUnix*perSecond && n < lastUnix*perSecond {
				return time.UnixMicro(int64(n*(1e6/perSecond) + 0.5)).UTC(), nil
			}
		}
	}
	part := dateAndClock.FindStringSubmatch(strings.ToUpper(cell))
	if part == nil {
		return time.Time{}, errNotATime
	}
	text := strings.Join(part[1:4], "-") + " " + strings.TrimSuffix(strings.Join(strings.Fields(part[4]), ""), "UTC")
	var found time.Time
	for _, date := range []string{"2006-1-2 ", "2-1-2006 ", "1-2-2006 "} {
		t, ok := parseWithAnyClock(date, text)
		if !ok {
			continue
		}
		if !found.IsZero() && !found.Equal(t) {
			return t, fmt.Errorf("that could be %s or %s: write the year first, as in %s",
				found.Format("2 January"), t.Format("2 January"), found.Format(time.DateTime))
		}
		found = t
	}
	if found.IsZero() {
		return found, errNotATime
	}
	return found, nil
}

func parseWithAnyClock(date, text string) (time.Time, bool) {
	for _, clock := range []string{"15:04:05", "15:04", "3:04:05PM", "3:04PM"} {
		for _, zone := range []string{"Z07:00", "", "Z0700", "Z07"} {
			if t, err := time.Parse(date+clock+zone, text); err == nil {
				return t, true
			}
		}
	}
	return time.Time{}, false
}

func parseDecimal(cell string) (float64, bool) {
	n, err := strconv.ParseFloat(strings.Replace(cell, ",", ".", 1), 64)
	return n, err == nil && decimal.MatchString(cell)
}

// lengthColumn reads the jobs' lengths. It takes every point or comma for a decimal
// mark, and keeps the evidence, since "1,200" alone could be 1.2 s or 20 minutes.
type lengthColumn struct {
	mark     byte   // of the first cell that has one
	markLine int    // where that was
	markCell string // and what it held
	certain  bool   // some cell's mark cannot be a thousands separator
	whole    bool   // some cell has no mark
}

func (c *lengthColumn) parse(line int, cell string) (time.Duration, error) {
	seconds, ok := parseDecimal(cell)
	if !ok || seconds > maxJob.Seconds() {
		return 0, fmt.Errorf("want a number from 0 to %.0f, such as 90 or 2.5, with no unit or thousands separator", maxJob.Seconds())
	}
	if at := strings.IndexAny(cell, ".,"); at < 0 {
		c.whole = true
	} else {
		if c.mark == 0 {
			c.mark, c.markLine, c.markCell = cell[at], line, cell
		}
		if cell[at] != c.mark {
			return 0, fmt.Errorf("line %d has %q: use one decimal mark, and no thousands separator", c.markLine, c.markCell)
		}
		c.certain = c.certain || !thousands.MatchString(cell) || 1000*seconds > maxJob.Seconds()
	}
	// A log rounds the quickest jobs to zero, which is no size to scale by.
	return max(time.Duration(seconds*1e6+0.5)*time.Microsecond, time.Millisecond), nil
}

// doubt fails if the column's mark may have been a thousands separator. Spreadsheets
// put semicolons between cells where the comma is the decimal mark.
func (c *lengthColumn) doubt(separator rune) error {
	decimalCommas := separator == ';'
	if !c.certain && (c.mark == ',' && !decimalCommas || c.mark == '.' && decimalCommas && c.whole) {
		return fmt.Errorf("line %d: seconds is %q, whose %q could mark decimals or thousands: save the column with no thousands separator and two decimals",
			c.markLine, c.markCell, c.mark)
	}
	return nil
}
