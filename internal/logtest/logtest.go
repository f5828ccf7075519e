// Package logtest records a log for a test to read.
package logtest

import (
	"log/slog"
	"strings"
	"sync"
)

// Log is what a logger has written. It is safe for concurrent use.
type Log struct {
	mu    sync.Mutex
	lines []string
}

// New returns a logger at level info, whose lines have no time, and its Log.
func New() (*slog.Logger, *Log) {
	log := new(Log)
	dropTime := func(_ []string, a slog.Attr) slog.Attr {
		if a.Key == slog.TimeKey {
			return slog.Attr{}
		}
		return a
	}
	return slog.New(slog.NewTextHandler(log, &slog.HandlerOptions{ReplaceAttr: dropTime})), log
}

// Write records one line.
func (l *Log) Write(line []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.lines = append(l.lines, strings.TrimSuffix(string(line), "\n"))
	return len(line), nil
}

// Lines returns the lines that contain text.
func (l *Log) Lines(text string) []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	var found []string
	for _, line := range l.lines {
		if strings.Contains(line, text) {
			found = append(found, line)
		}
	}
	return found
}
