//go:build unix

package supervisor

import (
	"errors"
	"io"
	"os"
	"strconv"
	"time"
)

// Name is a supervisor's whole command line.
const Name = "podrig-shim"

// The descriptors that a supervisor is started with.
const (
	listenerFD  = 3 + iota // a Unix socket, whose first connection is the parent's
	stateFD                // the file of its State
	inheritedFD            // only with Spec.Inherited: that process's pidfd
)

// Message is a verb and its arguments.
type Message []string

// The verbs of an agent. A connection opens with Start, Watch or Exec.
const (
	Start = "start" // a Spec. It also watches.
	Watch = "watch" // the connection stays open until the supervisor ends
	Stop  = "stop"  // the grace period in nanoseconds
	Exec  = "exec"  // a command, which is killed if the connection ends
)

// The verbs of a supervisor.
const (
	Running   = "running"   // its PID. This answers Start and Watch.
	Warning   = "warning"   // why the log cannot be written
	Result    = "result"    // the exit code of an Exec, and the start of its output
	NoProgram = "noprogram" // the command of an Exec is missing, or is no program
	NotRun    = "notrun"    // any other reason why an Exec has no result
)

// MaxMessage is above the 6 MiB that Linux allows for arguments and environment.
const MaxMessage = 8 << 20

var errTooLarge = errors.New("the command and its environment are over the limit of 8 MiB")

// Arg returns "" for an argument that is missing. Argument 0 is the verb.
func (m Message) Arg(i int) string {
	if i >= len(m) {
		return ""
	}
	return m[i]
}

// Int returns 0 for an argument that is no number.
func (m Message) Int(i int) int64 {
	n, _ := strconv.ParseInt(m.Arg(i), 10, 64)
	return n
}

// Number formats an argument for [Message.Int].
func Number[N ~int | ~int64](n N) string { return strconv.FormatInt(int64(n), 10) }

// Send writes a message with one call of w.
func Send(w io.Writer, m ...string) error {
	body := pack(m...)
	if len(body) > MaxMessage {
		return errTooLarge
	}
	_, err := io.WriteString(w, pack(body))
	return err
}

// Receive reads one message, and nothing after it.
func Receive(r io.Reader) (Message, error) {
	head := make([]byte, lengthSize)
	if _, err := io.ReadFull(r, head); err != nil {
		return nil, err
	}
	size := length(string(head))
	if size > MaxMessage {
		return nil, errTooLarge
	}
	body := make([]byte, size)
	_, err := io.ReadFull(r, body)
	return unpack(string(body)), err
}

// lengthSize is how many bytes of length go before each field.
const lengthSize = 4

func length(s string) int64 { return int64(s[0])<<24 | int64(s[1])<<16 | int64(s[2])<<8 | int64(s[3]) }

func pack(fields ...string) string {
	var packed []byte
	for _, field := range fields {
		n := len(field)
		packed = append(packed, byte(n>>24), byte(n>>16), byte(n>>8), byte(n))
		packed = append(packed, field...)
	}
	return string(packed)
}

func unpack(packed string) (fields []string) {
	for len(packed) >= lengthSize {
		end := min(lengthSize+length(packed), int64(len(packed)))
		fields = append(fields, packed[lengthSize:end])
		packed = packed[end:]
	}
	return fields
}

// Spec is the container to supervise.
type Spec struct {
	Command, Env []string
	Search       []string // the folders of its PATH
	Dir          string
	Cgroup       string // the folder of the cgroup to run in, if any
	OOMScoreAdj  int
	Mark         int  // see HasMark
	Outlive      bool // it keeps running when the parent's connection ends

	LogDir, LogFile          string
	MaxLogBytes, MaxLogFiles int

	// Inherited is the PID of a command that is running already, with no supervisor.
	Inherited int
	TermSent  bool // it has had its SIGTERM
}

// Message returns the Start for a Spec.
func (s Spec) Message() Message {
	return Message{
		Start, pack(s.Command...), pack(s.Env...), pack(s.Search...), s.Dir, s.Cgroup,
		Number(s.OOMScoreAdj), Number(s.Mark), strconv.FormatBool(s.Outlive),
		s.LogDir, s.LogFile, Number(s.MaxLogBytes), Number(s.MaxLogFiles),
		Number(s.Inherited), strconv.FormatBool(s.TermSent),
	}
}

func specOf(m Message) Spec {
	return Spec{
		Command: unpack(m.Arg(1)), Env: unpack(m.Arg(2)), Search: unpack(m.Arg(3)), Dir: m.Arg(4), Cgroup: m.Arg(5),
		OOMScoreAdj: int(m.Int(6)), Mark: int(m.Int(7)), Outlive: m.Arg(8) == "true",
		LogDir: m.Arg(9), LogFile: m.Arg(10), MaxLogBytes: int(m.Int(11)), MaxLogFiles: int(m.Int(12)),
		Inherited: int(m.Int(13)), TermSent: m.Arg(14) == "true",
	}
}

// Phase is how far a supervisor has come.
type Phase string

// The phases, in their order.
const (
	PhaseNew     Phase = ""        // the command has certainly not run
	PhaseFailed  Phase = "failed"  // it could not be started
	PhaseStarted Phase = "started" // it may have run
	PhaseExited  Phase = "exited"  // it has exited, and what it started may be left
	PhaseDone    Phase = "done"    // nothing is left
)

// UnknownExit stands for an exit code that nobody saw.
const UnknownExit = -1

// State is what a supervisor leaves for the agent.
type State struct {
	Phase   Phase
	Code    int
	At      time.Time // when the phase began; zero if nobody saw it
	Message string
}

// stateSize is fixed, so that the file is written in place and needs no room on a disk
// that has filled up since.
const stateSize = 1 << 10

// Write replaces the state in a file.
func (s State) Write(file *os.File) error {
	if keep := stateSize / 3; len(s.Message) > 2*keep {
		s.Message = s.Message[:keep] + "..." + s.Message[len(s.Message)-keep:]
	}
	at, _ := s.At.MarshalText() // fails after the year 9999
	data := make([]byte, stateSize)
	copy(data, pack(pack(string(s.Phase), Number(s.Code), string(at), s.Message)))
	_, err := file.WriteAt(data, 0)
	return err
}

// ReadState returns the state in a file. That of a damaged file is PhaseStarted.
func ReadState(file *os.File) State {
	m, err := Receive(io.NewSectionReader(file, 0, stateSize))
	state := State{Phase: Phase(m.Arg(0)), Code: int(m.Int(1)), Message: m.Arg(3)}
	if err != nil || state.At.UnmarshalText([]byte(m.Arg(2))) != nil {
		return State{Phase: PhaseStarted, Code: UnknownExit}
	}
	return state
}
