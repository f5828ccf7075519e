//go:build unix

package process

import (
	"errors"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
	"time"
)

// Rotation libraries take the writes themselves, so none can serve a process that has
// to write while there is no agent. Both kinds of log here share one naming instead.

// containerLog keeps a running instance's log within its limits.
type containerLog interface {
	// close returns once the log has all that was written, and its goroutine has ended.
	close()
}

// openLog returns a log and the file for the command to write to, which the caller closes.
func (r *Runtime) openLog(path string) (containerLog, *os.File, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, nil, err
	}
	file, err := openForAppend(path)
	if err != nil {
		return nil, nil, err
	}
	if r.cfg.Adopt {
		return r.watchLog(path), file, nil
	}
	reader, writer, err := os.Pipe()
	if err != nil {
		file.Close()
		return nil, nil, err
	}
	log := &pipedLog{logFiles: r.logFiles(path), pipe: reader, file: file, done: make(chan struct{})}
	go log.run()
	return log, writer, nil
}

func openForAppend(path string) (*os.File, error) {
	return os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
}

// logFiles is a log and its older parts. It belongs to the log's goroutine.
type logFiles struct {
	path     string
	maxBytes int64
	maxFiles int
	logger   *slog.Logger
	failing  bool // a failure has been logged, and nothing has succeeded since
}

func (r *Runtime) logFiles(path string) logFiles {
	return logFiles{path: path, maxBytes: int64(r.cfg.MaxLogBytes), maxFiles: r.cfg.MaxLogFiles, logger: r.cfg.Logger}
}

// part returns the path of a log's nth newest part. Part 0 is the current one.
func part(path string, n int) string {
	if n == 0 {
		return path
	}
	return path + "." + strconv.Itoa(n)
}

// countParts returns the number of the first older part that does not exist.
func countParts(path string) int {
	for n := 1; ; n++ {
		if _, err := os.Lstat(part(path, n)); err != nil {
			return n
		}
	}
}

// shift makes each part from first on one older. The oldest is overwritten.
func (l *logFiles) shift(first int) error {
	for n := min(countParts(l.path), l.maxFiles-1); n > first; n-- {
		if err := os.Rename(part(l.path, n-1), part(l.path, n)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

// report logs the first failure of a run of them.
func (l *logFiles) report(err error) {
	if err != nil && !l.failing {
		l.logger.Warn("cannot keep a container's log", "file", l.path, "err", err)
	}
	l.failing = err != nil
}

// removeLog goes from the oldest part, so that a second try finds the rest. A path that
// could never be opened has nothing to remove.
func removeLog(path string) error {
	for n := countParts(path) - 1; n >= 0; n-- {
		if _, err := os.Lstat(part(path, n)); err != nil {
			continue
		}
		if err := os.Remove(part(path, n)); err != nil {
			return err
		}
	}
	return nil
}

// pipedLog takes a command's output through a pipe, so it rotates at the very size.
type pipedLog struct {
	logFiles
	pipe *os.File
	file *os.File // nil after a rotation
	done chan struct{}
}

// run drops what it cannot write, so that a full disk does not block the command.
func (l *pipedLog) run() {
	defer close(l.done)
	defer func() { l.file.Close() }()
	buffer := make([]byte, min(8<<10, l.maxBytes))
	for {
		n, err := l.pipe.Read(buffer)
		if err != nil {
			return
		}
		l.report(l.write(buffer[:n]))
	}
}

func (l *pipedLog) write(data []byte) (err error) {
	if info, err := l.file.Stat(); err == nil && info.Size()+int64(len(data)) > l.maxBytes {
		if err := l.shift(0); err != nil {
			return err
		}
		l.file.Close()
		l.file = nil
	}
	if l.file == nil {
		if l.file, err = openForAppend(l.path); err != nil {
			return err
		}
	}
	_, err = l.file.Write(data)
	return err
}

// outputTimeout bounds the wait for a pipe's end, which a daemon that escaped can put
// off for ever.
const outputTimeout = 2 * time.Second

func (l *pipedLog) close() {
	_ = l.pipe.SetReadDeadline(time.Now().Add(outputTimeout))
	<-l.done
	l.pipe.Close()
}

// directLog is a file that a command appends to by itself. It is rotated in place.
type directLog struct {
	logFiles
	stop, done chan struct{}
}

const logCheckPeriod = time.Second

func (r *Runtime) watchLog(path string) containerLog {
	l := &directLog{logFiles: r.logFiles(path), stop: make(chan struct{}), done: make(chan struct{})}
	go l.run()
	return l
}

func (l *directLog) run() {
	defer close(l.done)
	ticker := time.NewTicker(logCheckPeriod)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			l.report(l.rotate())
		case <-l.stop:
			l.report(l.rotate())
			return
		}
	}
}

func (l *directLog) close() {
	close(l.stop)
	<-l.done
}

// rotate moves whole parts from the front of the file to the older parts.
func (l *directLog) rotate() error {
	info, err := os.Stat(l.path)
	if err != nil || info.Size() <= l.maxBytes {
		return err
	}
	file, err := os.OpenFile(l.path, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer file.Close()

	// The kernel cuts only whole blocks, and never all of a file.
	partSize := l.maxBytes
	if partSize > blockSize {
		partSize -= partSize % blockSize
	}
	parts := (info.Size() - 1) / partSize
	var copyErr error
	for n := max(0, parts-int64(l.maxFiles-1)); n < parts && copyErr == nil; n++ {
		if copyErr = l.shift(1); copyErr == nil {
			copyErr = l.appendToOlder(io.NewSectionReader(file, n*partSize, partSize), os.O_TRUNC)
		}
	}
	// On a full disk, cutting without a copy is the only way to make room.
	if copyErr != nil && !errors.Is(copyErr, syscall.ENOSPC) {
		return copyErr
	}
	if cutFront(file, parts*partSize) == nil {
		return copyErr
	}
	// This filesystem can only empty the file, so the rest is copied too.
	rest := io.NewSectionReader(file, parts*partSize, 2*l.maxBytes)
	return errors.Join(copyErr, l.appendToOlder(rest, 0), file.Truncate(0))
}

// blockSize is the usual one of the filesystems that cutFront works on.
const blockSize = 4 << 10

// appendToOlder copies to the newest of the older parts.
func (l *directLog) appendToOlder(from io.Reader, flags int) error {
	to, err := os.OpenFile(part(l.path, 1), os.O_WRONLY|os.O_CREATE|os.O_APPEND|flags, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(to, from)
	return errors.Join(err, to.Close())
}
