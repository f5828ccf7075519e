package hoststats

import (
	"fmt"
	"io/fs"
	"math"
	"strconv"
	"strings"
)

// readNumber reads a file that holds one number, or "max" for no limit.
func readNumber(fsys fs.FS, name string) (int64, error) {
	data, err := fs.ReadFile(fsys, name)
	if err != nil {
		return 0, err
	}
	text := strings.TrimSpace(string(data))
	if text == "max" {
		return math.MaxInt64, nil
	}
	return parseNumber(name, text)
}

// parseNumber caps its result, because old kernels write no limit as 2⁶⁴−1.
func parseNumber(file, text string) (int64, error) {
	n, err := strconv.ParseUint(text, 10, 64)
	if err != nil {
		return 0, fmt.Errorf("%s: found %q, want a number", file, text)
	}
	return int64(min(n, math.MaxInt64)), nil
}

// statFile is a file whose lines are "key value" or "Key: value kB". It keeps the
// first error of its lookups, so that a formula can be written out and checked once.
type statFile struct {
	name string
	text string
	err  error
}

func readStatFile(fsys fs.FS, name string) *statFile {
	data, err := fs.ReadFile(fsys, name)
	return &statFile{name: name, text: string(data), err: err}
}

func (f *statFile) find(key string) (value string, ok bool) {
	for line := range strings.Lines(f.text) {
		if rest, ok := strings.CutPrefix(line, key); ok && strings.IndexAny(rest, ": ") == 0 {
			return strings.TrimSpace(rest[1:]), true
		}
	}
	return "", false
}

func (f *statFile) has(key string) bool {
	_, ok := f.find(key)
	return ok
}

// get returns a value, in bytes if the file has it in kB.
func (f *statFile) get(key string) (n int64) {
	if f.err != nil {
		return 0
	}
	value, ok := f.find(key)
	if !ok {
		f.err = fmt.Errorf("%s: no line for %s", f.name, key)
		return 0
	}
	value, inKiB := strings.CutSuffix(value, " kB")
	n, f.err = parseNumber(f.name, value)
	if inKiB {
		return times(n, 1024)
	}
	return n
}

// sum adds up the values whose keys start with prefix.
func (f *statFile) sum(prefix string) (total int64) {
	for line := range strings.Lines(f.text) {
		if strings.HasPrefix(line, prefix) {
			key, _, _ := strings.Cut(line, " ")
			key = strings.TrimSuffix(key, ":")
			total = plus(total, f.get(key))
		}
	}
	return total
}

// plus adds numbers that are not negative, and stops at the largest int64.
func plus(a, b int64) int64 { return a + min(b, math.MaxInt64-a) }

// minus subtracts numbers that are not negative, and stops at zero.
func minus(a, b int64) int64 { return max(a-b, 0) }

// times multiplies numbers that are not negative, and stops at the largest int64.
func times(a, b int64) int64 {
	if b != 0 && a > math.MaxInt64/b {
		return math.MaxInt64
	}
	return a * b
}
