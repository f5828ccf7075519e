//go:build unix

package process

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/podrig/podrig/contrib/process/internal/supervisor"
	"github.com/podrig/podrig/internal/bounded"
	"github.com/podrig/podrig/pleg"
)

// Each instance has the folder containers/ID, with these files. Nothing waits for the
// disk, since no process survives a loss of power.
const (
	recordsFolder = "containers"
	recordFile    = "record.json"
	stateFile     = "state"
	socketFile    = "socket"

	maxRecordBytes = 16 << 20 // an older release's record holds the command and its environment
)

var idPattern = regexp.MustCompile(`^[A-Z2-7]{26,}$`)

// record is what never changes of an instance. Later releases read it, so no field may be
// renamed. It holds neither the command nor its environment, which may be secret.
type record struct {
	ID                    string
	Pod                   pleg.PodID
	PodName, PodNamespace string
	Name, Version, Image  string
	Attempt               int
	StartedAt             time.Time
	LogFile               string
	Cgroup                cgroup
	Mark                  int
	Inherited             identity `json:",omitzero"` // a command that an older release started
}

func (r *Runtime) recordPath(id, file string) string {
	return filepath.Join(r.dir, recordsFolder, id, file)
}

// writeRecord returns the file of the state, which is whole before the record is.
func (r *Runtime) writeRecord(rec record, state supervisor.State) (*os.File, error) {
	data, err := json.Marshal(rec)
	if len(data) > maxRecordBytes {
		err = errors.New("its names are over the limit of 16 MiB")
	}
	if err = cmp.Or(err, os.Mkdir(r.recordPath(rec.ID, ""), 0o700)); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(r.recordPath(rec.ID, stateFile), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	if err = state.Write(file); err == nil {
		err = os.WriteFile(r.recordPath(rec.ID, recordFile), data, 0o600)
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

func (r *Runtime) removeRecord(id string) error {
	for _, file := range []string{recordFile, stateFile, socketFile} {
		if err := removeFile(r.recordPath(id, file)); err != nil {
			return err
		}
	}
	_ = os.Remove(r.recordPath(id, "")) // it stays if somebody else has put a file there
	return nil
}

func removeFile(path string) error {
	if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// logParts returns the files of a log: the current one, and those with a number appended.
func logParts(logFile string) (paths []string) {
	folder, name := filepath.Split(logFile)
	entries, _ := os.ReadDir(folder) // a folder that could not be made holds no log
	for _, entry := range entries {
		number, older := strings.CutPrefix(entry.Name(), name+".")
		if _, err := strconv.ParseUint(number, 10, 32); entry.Name() == name || older && err == nil {
			paths = append(paths, filepath.Join(folder, entry.Name()))
		}
	}
	return paths
}

func (r *Runtime) listen(id string) (*os.File, error) {
	return withShortPath(r.recordPath(id, ""), func(folder string) (*os.File, error) {
		listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: folder + "/" + socketFile})
		if err != nil {
			return nil, err
		}
		defer listener.Close()
		listener.SetUnlinkOnClose(false)
		return listener.File()
	})
}

func (r *Runtime) dial(id string) (net.Conn, error) {
	return withShortPath(r.recordPath(id, ""), func(folder string) (net.Conn, error) {
		return net.Dial("unix", folder+"/"+socketFile)
	})
}

// restore takes over what the last agent left or, without Adopt, ends and removes it.
func (r *Runtime) restore(ctx context.Context) error {
	entries, err := os.ReadDir(filepath.Join(r.dir, recordsFolder))
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if id := entry.Name(); entry.IsDir() && idPattern.MatchString(id) {
			if err := cmp.Or(ctx.Err(), r.restoreInstance(id)); err != nil {
				return fmt.Errorf("adopting container %s: %w", id, err)
			}
		}
	}
	if err := r.inheritAll(entries); err != nil {
		return err
	}
	r.mu.Lock()
	for _, p := range r.pods {
		slices.SortFunc(p.instances, func(a, b *instance) int { return cmp.Compare(a.Attempt, b.Attempt) })
	}
	r.mu.Unlock()
	if r.cfg.Adopt {
		r.clearCgroups(ctx)
		return nil
	}
	defer r.clearCgroups(ctx)
	all := r.all()
	if err := stop(ctx, all, 0); err != nil {
		return err
	}
	for _, in := range all {
		if filepath.Dir(in.LogFile) != r.defaultLogDir(in.Pod, in.Name) {
			in.LogFile = "" // a log in a Container.LogDir is kept
		}
	}
	return r.remove(ctx, all)
}

func (r *Runtime) restoreInstance(id string) error {
	var rec record
	damage := readJSON(r.recordPath(id, recordFile), &rec)
	if isTemporary(damage) {
		return damage // it may be readable later, so its processes must not be killed
	}
	in := newInstance(rec)
	conn, err := r.dial(id)
	if err == nil {
		err = in.attach(conn, supervisor.Message{supervisor.Watch})
	}
	if isTemporary(err) {
		return err
	}
	if damage == nil && rec.ID == id && r.track(in) {
		return nil
	}
	if in.conn != nil { // nobody knows whose it is, and its pod would get a second one
		defer in.conn.Close()
		in.beginStop(0)
		_ = in.conn.SetReadDeadline(time.Now().Add(patience))
		_, _ = supervisor.Receive(in.conn)
	}
	if damage != nil && !errors.Is(damage, fs.ErrNotExist) {
		r.cfg.Logger.Warn("dropping a container whose record is damaged", "container", id, "err", damage)
	}
	_ = r.removeRecord(id) // or else the next Open tries again
	return nil
}

// isTemporary tells a failure of the machine from a file or a supervisor that is gone.
func isTemporary(err error) bool {
	return slices.ContainsFunc([]error{
		syscall.EMFILE, syscall.ENFILE, syscall.ENOMEM, syscall.EIO, syscall.EAGAIN, syscall.EACCES, os.ErrDeadlineExceeded,
	}, func(target error) bool { return errors.Is(err, target) })
}

func readJSON[T any](path string, into *T) error {
	if info, err := os.Lstat(path); err != nil || !info.Mode().IsRegular() { // opening a pipe would block
		return cmp.Or(err, fmt.Errorf("%s is not a file", path))
	}
	data, err := bounded.ReadFile(path, maxRecordBytes)
	if err != nil {
		return err
	}
	return json.Unmarshal(data, into)
}

// clearCgroups removes the cgroups that belong to no instance, and kills what is in them.
func (r *Runtime) clearCgroups(ctx context.Context) {
	inUse := map[cgroup]bool{}
	for _, in := range r.all() {
		inUse[r.podCgroup(in.Pod)], inUse[in.Cgroup] = true, true
	}
	for _, ofPod := range r.cgroup.children() {
		for _, c := range append(ofPod.children(), ofPod) {
			if inUse[c] {
				continue
			}
			if err := c.destroy(ctx); err != nil {
				r.cfg.Logger.Warn("cannot remove a cgroup that the last agent left", "err", err)
			}
		}
	}
}
