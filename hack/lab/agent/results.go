//go:build linux

package main

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"
)

// sample is one figure. A capped one is where the wait was given up.
type sample struct {
	value  float64
	unit   string
	capped bool
}

type cell struct{ row, column string }

// results is a table, in the order in which its rows and columns first came.
type results struct {
	rows, columns []string
	samples       map[cell][]sample
}

func (r *results) add(row, column string, s sample) {
	if r.samples == nil {
		r.samples = map[cell][]sample{}
	}
	if !slices.Contains(r.rows, row) {
		r.rows = append(r.rows, row)
	}
	if !slices.Contains(r.columns, column) {
		r.columns = append(r.columns, column)
	}
	r.samples[cell{row, column}] = append(r.samples[cell{row, column}], s)
}

func (r *results) print(out io.Writer) error {
	w := tabwriter.NewWriter(out, 0, 0, 3, ' ', 0)
	fmt.Fprintln(w, "median (samples)\t"+strings.Join(r.columns, "\t"))
	for _, row := range r.rows {
		line := []string{row}
		for _, column := range r.columns {
			line = append(line, median(r.samples[cell{row, column}]))
		}
		fmt.Fprintln(w, strings.Join(line, "\t"))
	}
	return w.Flush()
}

func median(samples []sample) string {
	if len(samples) == 0 {
		return "-"
	}
	sorted := slices.SortedFunc(slices.Values(samples), func(a, b sample) int { return cmp.Compare(a.value, b.value) })
	low, high := sorted[(len(sorted)-1)/2], sorted[len(sorted)/2]
	text := fmt.Sprintf("%.1f %s (%d)", (low.value+high.value)/2, low.unit, len(sorted))
	if low.capped || high.capped {
		return "over " + text
	}
	return text
}
