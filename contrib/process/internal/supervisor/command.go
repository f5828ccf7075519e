//go:build unix

package supervisor

import (
	"errors"
	"io"
	"os"
	"slices"
	"strconv"
	"syscall"
	"time"
)

// spawn starts a command in the container, as a session of its own.
func (s *supervisor) spawn(command []string, output *os.File) (pid int, err error) {
	if err := os.Chdir(s.Dir); err != nil {
		return 0, errors.New("the working directory: " + err.Error())
	}
	defer syscall.Chdir("/") //nolint:errcheck // staying would only keep a mount busy
	path, err := s.findProgram(command[0])
	if err == nil {
		files := []uintptr{uintptr(syscall.Stdin), output.Fd(), output.Fd()} // the input is /dev/null
		pid, err = s.forkExec(path, command, &syscall.ProcAttr{Env: s.Env, Files: files})
	}
	if err != nil {
		return 0, &os.PathError{Op: "running", Path: strconv.Quote(firstWord(command[0])), Err: err}
	}
	return pid, nil
}

// firstWord keeps secrets out of an error, if a whole command line was given as the program.
func firstWord(program string) string {
	if end := slices.IndexFunc([]byte(program), func(b byte) bool { return b <= ' ' }); end >= 0 {
		return program[:end] + " ..."
	}
	return program
}

// findProgram is exec.LookPath with the container's PATH.
func (s *supervisor) findProgram(name string) (string, error) {
	if slices.Contains([]byte(name), '/') {
		return name, nil
	}
	const mayExecute = 1
	for _, folder := range s.Search {
		path := folder + "/" + name
		if info, err := os.Stat(path); err == nil && !info.IsDir() && syscall.Access(path, mayExecute) == nil {
			return path, nil
		}
	}
	return "", errNotFound
}

var errNotFound = errors.New("executable file not found in $PATH")

func isNoProgram(err error) bool {
	return errors.Is(err, errNotFound) || errors.Is(err, syscall.ENOENT) || errors.Is(err, syscall.EACCES) || errors.Is(err, syscall.ENOEXEC)
}

// execution is a command that an agent runs in the container.
type execution struct {
	conn   *os.File
	output *os.File
	start  chan []byte // gets the start of the output
}

// maxExecOutput is how much of a command's output its result has.
const maxExecOutput = 1 << 10

var errEnded = errors.New("the container has exited")

func (s *supervisor) ending() bool { return s.state.Phase != PhaseStarted || s.killing() }

func (s *supervisor) exec(conn *os.File, command []string) error {
	if len(command) == 0 {
		return errors.New("the command is empty")
	}
	if s.ending() {
		return errEnded
	}
	reader, writer, err := os.Pipe()
	if err != nil {
		return err
	}
	defer writer.Close()
	pid, err := s.spawn(command, writer)
	if err != nil {
		reader.Close()
		return err
	}
	e := &execution{conn: conn, output: reader, start: make(chan []byte, 1)}
	s.execs[pid] = e
	go e.read()
	return nil
}

// read goes on to the end, so that what the command leaves running can still write.
func (e *execution) read() {
	defer e.output.Close()
	buffer := make([]byte, maxExecOutput)
	n, _ := io.ReadFull(e.output, buffer)
	e.start <- slices.Clone(buffer[:n])
	for {
		_, err := e.output.Read(buffer)
		if errors.Is(err, os.ErrDeadlineExceeded) {
			err = e.output.SetReadDeadline(time.Time{})
		}
		if err != nil {
			return
		}
	}
}

func (s *supervisor) endExec(pid, code int) {
	e := s.execs[pid]
	delete(s.execs, pid)
	switch {
	case code == 0:
		reply(e.conn, Result, "0")
	case s.ending():
		reply(e.conn, NotRun, errEnded.Error())
	default:
		_ = e.output.SetReadDeadline(time.Now().Add(time.Second)) // a daemon may hold the pipe
		go func() { reply(e.conn, Result, Number(code), string(<-e.start)) }()
	}
}
