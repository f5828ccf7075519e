// Package bounded limits what is read from a file or a peer, and how much of
// their text is kept in a message.
package bounded

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"unicode/utf8"
)

// ErrTooLarge is in the error for input that exceeds its limit.
var ErrTooLarge = errors.New("too large")

// ReadAll reads r to its end, or fails as soon as it has read more than limit bytes.
func ReadAll(r io.Reader, limit int64) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(r, limit+1))
	if err != nil {
		return nil, err
	}
	if int64(len(data)) > limit {
		return nil, tooLarge(limit)
	}
	return data, nil
}

// ReadFile is os.ReadFile for a file of at most limit bytes. Every error is a
// *fs.PathError.
func ReadFile(path string, limit int64) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()

	// The size only makes the refusal quick. A file can grow, and those in /proc report none.
	if info, err := f.Stat(); err == nil && info.Mode().IsRegular() && info.Size() > limit {
		return nil, &fs.PathError{Op: "read", Path: path, Err: tooLarge(limit)}
	}
	data, err := ReadAll(f, limit)
	if errors.Is(err, ErrTooLarge) {
		return nil, &fs.PathError{Op: "read", Path: path, Err: err}
	}
	return data, err
}

// ReadTail returns the last size bytes of the file name, which has to be inside folder.
func ReadTail(folder, name string, size int64) ([]byte, error) {
	f, err := os.OpenInRoot(folder, name)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	end, err := f.Seek(0, io.SeekEnd)
	if err != nil {
		return nil, err
	}
	return io.ReadAll(io.NewSectionReader(f, max(end-size, 0), size))
}

func tooLarge(limit int64) error {
	switch {
	case limit%(1<<20) == 0:
		return fmt.Errorf("%w: the limit is %d MiB", ErrTooLarge, limit>>20)
	case limit%(1<<10) == 0:
		return fmt.Errorf("%w: the limit is %d KiB", ErrTooLarge, limit>>10)
	}
	return fmt.Errorf("%w: the limit is %d bytes", ErrTooLarge, limit)
}

// Text returns s if it has at most limit bytes. Otherwise it returns a copy of
// at most that many, cut between characters, followed by "...".
func Text(s string, limit int) string {
	if len(s) <= limit {
		return s
	}
	end := limit
	for end > 0 && end > limit-utf8.UTFMax && !utf8.RuneStart(s[end]) {
		end--
	}
	return s[:end] + "..."
}

// Error returns err with its text cut as by [Text]. It still unwraps to err.
func Error(err error, limit int) error {
	if err == nil || len(err.Error()) <= limit {
		return err
	}
	return &cutError{text: Text(err.Error(), limit), err: err}
}

type cutError struct {
	text string
	err  error
}

func (e *cutError) Error() string { return e.text }
func (e *cutError) Unwrap() error { return e.err }
