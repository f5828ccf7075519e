//go:build unix

package supervisor

import (
	"errors"
	"io"
	"os"
	"sync/atomic"
	"time"
)

// inherit supervises a command that the release 0af9fba started. It is no child, so its
// exit code stays unknown, and it writes to its log file by itself.
func (s *supervisor) inherit() {
	s.group = s.Inherited
	s.termed[s.group] = s.TermSent
	go func() {
		awaitExit(inheritedFD)
		s.events <- func() { s.exited(UnknownExit) }
	}()

	// Without its name, the file that the command holds can stand in for a pipe.
	held := new(tail)
	if file, err := os.OpenFile(s.LogFile, os.O_RDWR, 0); err == nil && os.Remove(s.LogFile) == nil {
		held.file = file
		_ = s.log.reopen() // the first write reports a failure
	}
	s.log.end = func() { held.ended.Store(true) }
	go s.log.copy(held)
}

// tail reads a file as it grows, and frees the disk of what it has read.
type tail struct {
	file   *os.File
	offset int64
	ended  atomic.Bool
}

func (t *tail) Read(buffer []byte) (int, error) {
	for {
		ended := t.ended.Load()
		n, err := t.file.ReadAt(buffer, t.offset)
		if n > 0 {
			t.offset += int64(n)
			discardFront(t.file, t.offset)
			return n, nil
		}
		if ended || !errors.Is(err, io.EOF) {
			return 0, err
		}
		time.Sleep(100 * time.Millisecond)
		if info, err := t.file.Stat(); err == nil && info.Size() < t.offset {
			t.offset = 0 // a script's ">/dev/stderr" has emptied it
		}
	}
}
