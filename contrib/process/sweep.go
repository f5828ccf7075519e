//go:build unix

package process

import (
	"maps"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/prometheus/procfs"
)

// markVariable is in the environment of all that a container starts, which is how a
// daemon that left the process group is found without a cgroup.
const markVariable = "PODRIG_CONTAINER"

// searchLimit ends a search on a host whose processes never stop coming.
const searchLimit = 5 * time.Second

// sweeper kills the processes that carry the marks of exited containers. That takes a
// look at every process of the host, so containers that exit together share one search.
// Its zero value is ready.
type sweeper struct {
	goroutine sync.WaitGroup
	finder    finder // belongs to the goroutine, of which there is at most one

	// mu guards the fields below.
	mu        sync.Mutex
	searching bool
	queued    map[string]chan struct{} // by mark; closed after the next look
}

// kill returns after one look. A daemon may have forked during that look, so the
// search goes on in the background.
func (s *sweeper) kill(mark string) {
	looked := make(chan struct{})
	s.mu.Lock()
	if s.queued == nil {
		s.queued = map[string]chan struct{}{}
	}
	s.queued[mark] = looked
	if !s.searching {
		s.searching = true
		s.goroutine.Go(s.run)
	}
	s.mu.Unlock()
	<-looked
}

func (s *sweeper) wait() { s.goroutine.Wait() }

func (s *sweeper) run() {
	wanted := map[string]time.Time{} // the marks, and when to give up on each
	match := func(mark string) bool { return !wanted[mark].IsZero() }
	for {
		s.mu.Lock()
		batch := s.queued
		s.queued = nil
		s.searching = len(batch)+len(wanted) > 0
		searching := s.searching
		s.mu.Unlock()
		if !searching {
			return
		}

		now := time.Now()
		for mark := range batch {
			wanted[mark] = now.Add(searchLimit)
		}
		done := s.finder.look(match)
		for _, looked := range batch {
			close(looked)
		}
		maps.DeleteFunc(wanted, func(_ string, limit time.Time) bool { return done || now.After(limit) })
		time.Sleep(lookPause)
	}
}

// lookPause gives up the CPU between looks, since an exec needs it to end.
const lookPause = 100 * time.Microsecond

// marksLifetime is too short for a host to go through all its PIDs.
const marksLifetime = time.Second

// finder kills the processes whose marks match. It reads each process's mark once for
// looks that follow each other closely, and again before a kill.
type finder struct {
	marks  map[int]string // what the last look found, by PID
	looked time.Time      // when it ended
}

// killAll looks until nothing that matches can be left.
func (f *finder) killAll(match func(mark string) bool) {
	for limit := time.Now().Add(searchLimit); !f.look(match) && time.Now().Before(limit); {
		time.Sleep(lookPause)
	}
}

// look kills the matches that it finds. One may have forked, and even gone, since the
// listing. So the search is done only when every new process is plainly someone else's.
func (f *finder) look(match func(mark string) bool) (done bool) {
	if time.Since(f.looked) > marksLifetime {
		f.marks = nil
	}
	procs, _ := procfs.AllProcs() // without /proc, the process group is all that is known
	marks := make(map[int]string, len(procs))
	done = true
	for _, p := range procs {
		if mark, known := f.marks[p.PID]; known && !match(mark) {
			marks[p.PID] = mark
			continue
		}
		mark, state := readMark(p)
		if match(mark) {
			_ = syscall.Kill(p.PID, syscall.SIGKILL) // fails if it has just exited
			mark, done = "", false                   // it forks no more, so later looks can skip it
		}
		if state != envRead {
			done = false
		}
		if state != envInExec {
			marks[p.PID] = mark
		}
	}
	f.marks = marks
	f.looked = time.Now()
	return done
}

// envState says how the reading of a process's environment went.
type envState int

const (
	envRead       envState = iota
	envUnreadable          // the process has none, has exited, or is another user's
	envInExec              // it reads as empty for a moment
)

// readMark returns the mark that a process inherited, if any.
func readMark(p procfs.Proc) (string, envState) {
	for range 2 { // an exec may end between the two reads
		env, err := p.Environ()
		if err != nil {
			break
		}
		for _, entry := range env {
			if mark, ok := strings.CutPrefix(entry, markVariable+"="); ok {
				return mark, envRead
			}
		}
		if len(env) > 0 {
			return "", envRead
		}
		// The kernel sets the code's address once the environment is in place.
		if stat, err := p.Stat(); err == nil && stat.VSize > 0 && stat.StartCode == 0 {
			return "", envInExec
		}
	}
	return "", envUnreadable
}
