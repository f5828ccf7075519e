//go:build unix

package cri

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	internalapi "k8s.io/cri-api/pkg/apis"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
	"k8s.io/cri-client/pkg/logs"

	"github.com/podrig/podrig/contrib/internal/poddir"
	"github.com/podrig/podrig/internal/bounded"
	"github.com/podrig/podrig/internal/remove"
	"github.com/podrig/podrig/pleg"
)

const (
	keptRotations = 4 // beside the live file
	// A log is checked sooner after a round that found one full, so that it overshoots less.
	rotationPeriod, busyRotationPeriod = 10 * time.Second, time.Second

	// The kubelet's limits on termination messages: of one, of one from a log, and of a pod's.
	maxMessageFile, maxMessageFromLog, maxMessagesOfPod = 4 << 10, 2 << 10, 12 << 10
	maxLinesFromLog                                     = 80

	// A container's annotations say how to read its termination message.
	messageLimitAnnotation  = "podrig.terminationMessageLimit"
	messagePolicyAnnotation = "io.kubernetes.container.terminationMessagePolicy"
)

// Logs writes a container's output to w, as kubectl logs shows it. options.Container names the
// container, and may be empty if the pod has only one. It reads the latest instance, or with
// Previous the one before. While a container waits to restart, both are the one that ended last.
//
// Follow ends when the instance does. What has been rotated away is not read. If there is no such
// instance, or its log has been reclaimed, the error wraps [fs.ErrNotExist].
func (n *Node) Logs(ctx context.Context, pod pleg.PodID, options v1.PodLogOptions, w io.Writer) error {
	containers, err := n.reader.containers(ctx, &runtimeapi.ContainerFilter{LabelSelector: n.reader.labelsOf(pod)})
	if err != nil {
		return err
	}
	var chosen *runtimeapi.Container
	for _, c := range containers {
		switch {
		case options.Container == "" && c.GetMetadata().GetName() != containers[0].GetMetadata().GetName():
			return errors.New("cri: the pod has several containers; name one")
		case options.Container != "" && c.GetMetadata().GetName() != options.Container:
		case options.Previous && c.GetState() != runtimeapi.ContainerState_CONTAINER_EXITED:
		case c.GetState() == runtimeapi.ContainerState_CONTAINER_CREATED: // it has no log yet
		case chosen == nil || c.GetMetadata().GetAttempt() > chosen.GetMetadata().GetAttempt():
			chosen = c
		}
	}
	if chosen == nil {
		return fmt.Errorf("cri: container %q has no such instance: %w", options.Container, fs.ErrNotExist)
	}
	path := n.logPath(chosen)
	if _, err := os.Stat(path); err != nil {
		return fmt.Errorf("cri: %w", err)
	}
	read := &logs.LogOptions{
		TailLines: options.TailLines, LimitBytes: options.LimitBytes, Follow: options.Follow, Timestamp: options.Timestamps,
		Since: valueOf(options.SinceTime).Time,
	}
	if options.SinceSeconds != nil {
		read.Since = time.Now().Add(-time.Duration(*options.SinceSeconds) * time.Second)
	}
	stdout, stderr := w, w
	switch valueOf(options.Stream) {
	case v1.LogStreamStdout:
		stderr = nil
	case v1.LogStreamStderr:
		stdout = nil
	}
	if err := logs.ReadLogs(ctx, path, chosen.GetId(), read, statusService{client: n.client}, stdout, stderr); err != nil {
		return failure(ctx, "reading "+path, err)
	}
	return nil
}

// statusService is the one call that logs.ReadLogs makes, to learn whether to keep following.
type statusService struct {
	internalapi.RuntimeService
	client runtimeapi.RuntimeServiceClient
}

func (s statusService) ContainerStatus(ctx context.Context, id string, _ bool) (*runtimeapi.ContainerStatusResponse, error) {
	reply, err := s.client.ContainerStatus(ctx, &runtimeapi.ContainerStatusRequest{ContainerId: id})
	if isGone(err) {
		return &runtimeapi.ContainerStatusResponse{Status: &runtimeapi.ContainerStatus{State: runtimeapi.ContainerState_CONTAINER_EXITED}}, nil
	}
	return reply, err
}

// instance is what a container's config, its status and its entry in a list have in common.
type instance interface {
	GetLabels() map[string]string
	GetMetadata() *runtimeapi.ContainerMetadata
}

func (n *Node) logPath(c instance) string {
	folder := n.state.Pod(pleg.PodID(c.GetLabels()[PodUIDLabel]))
	return filepath.Join(folder.Logs(), poddir.LogFile(c.GetMetadata().GetName(), int(c.GetMetadata().GetAttempt())))
}

// messagePath is beside the log, so that it counts and goes with that.
func (n *Node) messagePath(c instance) string {
	return strings.TrimSuffix(n.logPath(c), ".log") + ".message"
}

// terminationMessage returns what an instance that has exited left as its last words.
func (n *Node) terminationMessage(ctx context.Context, c *runtimeapi.ContainerStatus) string {
	limit, err := strconv.Atoi(c.GetAnnotations()[messageLimitAnnotation])
	if err != nil || limit < 0 {
		return ""
	}
	folder, file := filepath.Split(n.messagePath(c))
	message, _ := bounded.ReadTail(folder, file, maxMessageFile) // most containers leave none
	fallBack := c.GetAnnotations()[messagePolicyAnnotation] == string(v1.TerminationMessageFallbackToLogsOnError)
	if len(message) == 0 && fallBack && c.GetExitCode() != 0 {
		var tail bytes.Buffer // a runtime breaks lines at 16 KiB, and LimitBytes is for one that does not
		options := &logs.LogOptions{TailLines: new(int64(maxLinesFromLog)), LimitBytes: new(int64(4 << 20))}
		_ = logs.ReadLogs(ctx, n.logPath(c), "", options, nil, &tail, &tail) // a container that never ran has no log
		message = tail.Bytes()[max(tail.Len()-maxMessageFromLog, 0):]
	}
	return strings.ToValidUTF8(string(message[:min(len(message), limit)]), "") // the cuts may split a character
}

func (n *Node) keepRotating(ctx context.Context) {
	for wait := busyRotationPeriod; ; {
		select {
		case <-ctx.Done():
			return
		case <-time.After(wait):
		}
		wait = rotationPeriod
		if n.rotateLogs(ctx) {
			wait = busyRotationPeriod
		}
	}
}

// rotateLogs reports whether it rotated any.
func (n *Node) rotateLogs(ctx context.Context) (rotated bool) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	running, _ := n.runningContainers(ctx) // pleg reports a runtime that is down
	for _, c := range running {
		full, err := n.rotateIfFull(ctx, c)
		if err != nil && ctx.Err() == nil {
			n.log.Warn("cannot rotate a log", "pod", c.GetLabels()[podNameLabel], "container", c.GetMetadata().GetName(), "err", err)
		}
		rotated = rotated || full && err == nil
	}
	return rotated
}

func (n *Node) rotateIfFull(ctx context.Context, c *runtimeapi.Container) (full bool, err error) {
	reopen := func() error {
		_, err := n.client.ReopenContainerLog(ctx, &runtimeapi.ReopenContainerLogRequest{ContainerId: c.GetId()})
		return err
	}
	path := n.logPath(c)
	info, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) { // a crash cut a rotation short
		return false, reopen()
	}
	if err != nil || info.Size() < int64(n.cfg.MaxLogBytes) {
		return false, err
	}
	aside := path + time.Now().UTC().Format(".20060102-150405.000")
	if err := os.Rename(path, aside); err != nil {
		return true, err
	}
	if err := reopen(); err != nil {
		// Unlike a rename, a link cannot replace a log that the runtime has opened after all.
		if os.Link(aside, path) == nil {
			err = errors.Join(err, os.Remove(aside))
		}
		return true, err
	}
	parts, err := fs.Glob(os.DirFS(filepath.Dir(path)), filepath.Base(path)+".*")
	for _, name := range parts[:max(len(parts)-keptRotations, 0)] {
		err = errors.Join(err, remove.All(filepath.Join(filepath.Dir(path), name)))
	}
	return true, err
}
