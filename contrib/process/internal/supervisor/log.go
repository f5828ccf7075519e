//go:build unix

package supervisor

import (
	"errors"
	"io"
	"os"
	"time"
)

// log copies a container's output to files. It belongs to its own goroutine, but for end.
type log struct {
	Spec
	warn func(error)
	end  func()        // says that no writer is left
	done chan struct{} // closed when all is written

	file    *os.File
	opened  os.FileInfo
	failing bool // a failure has been reported, and nothing has succeeded since
}

// open returns the file for the command to write to.
func (l *log) open() (*os.File, error) {
	if err := l.reopen(); err != nil {
		return nil, err
	}
	reader, writer, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	l.end = func() {
		// A process outside the container may have been handed the pipe, and keep it open.
		time.AfterFunc(10*time.Second, func() { reader.Close() })
	}
	go l.copy(reader)
	return writer, nil
}

// copy drops what it cannot write, so that a full disk does not block the command.
func (l *log) copy(from io.Reader) {
	defer close(l.done)
	buffer := make([]byte, min(32<<10, l.MaxLogBytes))
	for {
		n, err := from.Read(buffer)
		if err != nil {
			return
		}
		err = l.write(buffer[:n])
		if err != nil && !l.failing {
			l.warn(err)
		}
		l.failing = err != nil
	}
}

// write asks the path each time, since anybody may delete, move or truncate the file.
func (l *log) write(data []byte) error {
	info, err := os.Stat(l.LogFile)
	switch {
	case err == nil && info.Size()+int64(len(data)) > int64(l.MaxLogBytes):
		if err = l.rotate(); err == nil {
			err = l.reopen()
		}
	case err != nil || !os.SameFile(info, l.opened):
		err = l.reopen()
	}
	if err == nil {
		_, err = l.file.Write(data)
	}
	return err
}

func (l *log) reopen() (err error) {
	l.file.Close()
	l.opened = nil
	if err := os.MkdirAll(l.LogDir, 0o700); err != nil {
		return err
	}
	if l.file, err = os.OpenFile(l.LogFile, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600); err != nil {
		return err
	}
	l.opened, err = l.file.Stat()
	return err
}

// rotate makes each part one older. The oldest is overwritten.
func (l *log) rotate() error {
	for n := l.MaxLogFiles - 1; n > 0; n-- {
		if err := os.Rename(l.part(n-1), l.part(n)); err != nil && !errors.Is(err, os.ErrNotExist) {
			return err
		}
	}
	return nil
}

// part returns the path of the nth newest part. Part 0 is the current one.
func (l *log) part(n int) string {
	if n == 0 {
		return l.LogFile
	}
	return l.LogFile + "." + Number(n)
}
