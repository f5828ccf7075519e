//go:build unix

package supervisor

import (
	"errors"
	"os"
	"os/signal"
	"runtime"
	"sync"
	"syscall"
	"time"
)

//nolint:gochecknoinits // this is how a supervisor needs no call in the program's main
func init() {
	if len(os.Args) != 1 || os.Args[0] != Name {
		return
	}
	if gainedPrivileges() { // whoever ran it could run any command with them
		syscall.Exit(ExitPrivileged)
	}
	run()
	syscall.Exit(0) // os.Exit would run the hooks of -race and -cover
}

// ExitPrivileged is the exit code of a supervisor that refuses to run.
const ExitPrivileged = 77

// supervisor belongs to the main goroutine. During init that stays on the main thread,
// which is therefore the parent of every command.
type supervisor struct {
	Spec
	stateFile *os.File
	state     State
	log       *log
	events    chan func() // what other goroutines need done on the main one
	parent    *os.File
	watchers  map[*os.File]bool
	execs     map[int]*execution // by PID

	group   int          // the command's process group, until that is empty
	killAt  time.Time    // zero until the container has to end
	killed  bool         // SIGKILL has been sent
	termed  map[int]bool // the process groups that have had their SIGTERM
	lookAt  time.Time    // when to look for processes outside the group
	lookGap time.Duration
}

func run() {
	// SIGCHLD wakes the loop. The others must not end it: on a shutdown the container gets
	// its own, and still has to be logged.
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGCHLD, syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM)

	reserveThreads()

	listener := openPolled(listenerFD)
	s := &supervisor{
		stateFile: os.NewFile(stateFD, "state"),
		events:    make(chan func()),
		watchers:  map[*os.File]bool{},
		execs:     map[int]*execution{},
		termed:    map[int]bool{},
	}
	syscall.CloseOnExec(stateFD)
	var err error
	if s.parent, err = accept(listener); err != nil {
		return
	}
	start, err := Receive(s.parent)
	if err != nil {
		return // the agent died first
	}
	s.Spec = specOf(start)
	if err := s.start(); err != nil {
		s.state.Message = err.Error()
		_ = s.enter(PhaseFailed)
		return
	}
	s.handle(s.parent, Message{Watch})
	go s.serve(s.parent)
	go s.listen(listener)

	for timer := time.NewTimer(0); !s.step(); {
		s.arm(timer)
		select {
		case event := <-s.events:
			event()
		case <-signals:
		case <-timer.C:
		}
	}
	s.finish()
}

// reserveThreads makes the threads that Go would otherwise make when it needs them. It
// crashes if it gets none, so a pod that used up the PIDs would end other pods' containers.
func reserveThreads() {
	const threads = 5
	var locked sync.WaitGroup
	locked.Add(threads)
	for range threads {
		go func() {
			runtime.LockOSThread()
			defer runtime.UnlockOSThread()
			locked.Done()
			locked.Wait()
		}()
	}
	locked.Wait()
}

// enter records a phase.
func (s *supervisor) enter(phase Phase) error {
	s.state.Phase, s.state.At = phase, time.Now()
	return s.state.Write(s.stateFile)
}

func (s *supervisor) start() (err error) {
	if err := s.prepare(); err != nil {
		return err
	}
	s.state.Code = UnknownExit
	if err := s.enter(PhaseStarted); err != nil {
		return err
	}
	s.log = &log{Spec: s.Spec, done: make(chan struct{}), warn: s.warn}
	if s.Inherited != 0 {
		s.inherit()
		return nil
	}
	output, err := s.log.open()
	if err != nil {
		return err
	}
	defer output.Close()
	s.group, err = s.spawn(s.Command, output)
	return err
}

// finish waits for the end of the log, whose goroutine may have a warning to pass on.
func (s *supervisor) finish() {
	s.log.end()
	for {
		select {
		case event := <-s.events:
			event()
		case <-s.log.done:
			_ = s.enter(PhaseDone)
			return
		}
	}
}

func (s *supervisor) listen(listener *os.File) {
	for {
		if conn, err := accept(listener); err == nil {
			go s.serve(conn)
		} else {
			time.Sleep(10 * time.Millisecond) // out of descriptors
		}
	}
}

func (s *supervisor) serve(conn *os.File) {
	for {
		m, err := Receive(conn)
		if err != nil {
			s.events <- func() { s.hangUp(conn) }
			return
		}
		s.events <- func() { s.handle(conn, m) }
	}
}

func (s *supervisor) handle(conn *os.File, m Message) {
	switch m.Arg(0) {
	case Watch:
		s.watchers[conn] = true
		reply(conn, Running, Number(os.Getpid()))
	case Stop:
		s.stop(time.Duration(m.Int(1)))
	case Exec:
		if err := s.exec(conn, m[1:]); isNoProgram(err) {
			reply(conn, NoProgram, err.Error())
		} else if err != nil {
			reply(conn, NotRun, err.Error())
		}
	}
}

func (s *supervisor) hangUp(conn *os.File) {
	conn.Close()
	delete(s.watchers, conn)
	for pid, e := range s.execs {
		if e.conn == conn {
			_ = syscall.Kill(-pid, syscall.SIGKILL)
		}
	}
	if conn == s.parent && !s.Outlive {
		s.stop(0)
	}
}

// warn may be called by any goroutine but the main one.
func (s *supervisor) warn(err error) {
	s.events <- func() {
		for conn := range s.watchers {
			reply(conn, Warning, err.Error())
		}
	}
}

// reply does not wait long for an agent that is frozen.
func reply(conn *os.File, m ...string) {
	_ = conn.SetWriteDeadline(time.Now().Add(time.Second))
	_ = Send(conn, m...)
}

// openPolled returns a file whose waits take no thread.
func openPolled(fd int) *os.File {
	syscall.CloseOnExec(fd)
	_ = syscall.SetNonblock(fd, true)
	return os.NewFile(uintptr(fd), "socket")
}

func accept(listener *os.File) (conn *os.File, err error) {
	raw, err := listener.SyscallConn()
	if err != nil {
		return nil, err
	}
	waitErr := raw.Read(func(listening uintptr) bool {
		syscall.ForkLock.RLock() // so that no command inherits the connection
		defer syscall.ForkLock.RUnlock()
		var fd int
		if fd, _, err = syscall.Accept(int(listening)); err == nil {
			conn = openPolled(fd)
		}
		return !errors.Is(err, syscall.EAGAIN)
	})
	return conn, errors.Join(waitErr, err)
}
