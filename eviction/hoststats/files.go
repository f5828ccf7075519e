package hoststats

import (
	"fmt"
	"io/fs"
	"math"
	"strconv"
	"strings"

	"github.com/podrig/podrig/internal/bounded"
)

// maxFileSize is far above that of any of the kernel's files that are read here.
const maxFileSize = 4 << 20

func readFile(fsys fs.FS, name string) (string, error) {
	file, err := fsys.Open(name)
	if err != nil {
		return "", err
	}
	defer file.Close()
	data, err := bounded.ReadAll(file, maxFileSize)
	if err != nil {
		return "", fmt.Errorf("%s: %w", name, err)
	}
	return string(data), nil
}

// excerpt is as much of a malformed file as an error quotes.
func excerpt(text string) string { return bounded.Text(text, 200) }

// readNumber reads a file that holds one number, or "max" for no limit.
func readNumber(fsys fs.FS, name string) (int64, error) {
	text, err := readFile(fsys, name)
	if err != nil {
		return 0, err
	}
	text = strings.TrimSpace(text)
	if text == "max" {
		return math.MaxInt64, nil
	}
	return parseNumber(name, text)
}

// parseNumber caps its result, because old kernels write no limit as 2⁶⁴−1.
func parseNumber(file, text string) (int64, error) {
	n, err := strconv.ParseUint(text, 10, 64)
	if err != nil {
		return 0, fmt.Errorf("%s: found %q, want a number", file, excerpt(text))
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
	text, err := readFile(fsys, name)
	return &statFile{name: name, text: text, err: err}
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
func (f *statFile) get(key string) int64 {
	if f.err != nil {
		return 0
	}
	value, ok := f.find(key)
	if !ok {
		f.err = fmt.Errorf("%s: no line for %s", f.name, key)
		return 0
	}
	return f.parse(value)
}

func (f *statFile) parse(value string) (n int64) {
	value, inKiB := strings.CutSuffix(value, " kB")
	n, f.err = parseNumber(f.name, value)
	if inKiB {
		return times(n, 1024)
	}
	return n
}

// optional is get for a line that not every kernel has.
func (f *statFile) optional(key string) int64 {
	if !f.has(key) {
		return 0
	}
	return f.get(key)
}

// sum adds up the values whose keys start with prefix.
func (f *statFile) sum(prefix string) (total int64) {
	for line := range strings.Lines(f.text) {
		if f.err == nil && strings.HasPrefix(line, prefix) {
			_, value, _ := strings.Cut(line, " ")
			total = plus(total, f.parse(strings.TrimSpace(value)))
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
