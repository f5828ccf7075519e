package hoststats

import (
	"context"
	"errors"
	"fmt"
	"os"
	"syscall"
)

const (
	cgroup1Magic = 0x27e0eb
	cgroup2Magic = 0x63677270

	// stallTrigger fires after 100 ms of stall within 2 s. That is the shortest window
	// that needs no privilege.
	stallTrigger = "full 100000 2000000\x00"
	// edgeTriggered is EPOLLET. With it, nothing has to be read to clear an event.
	edgeTriggered = 1 << 31
)

// notifier waits for any of several notifications. Its descriptors are not os.Files:
// the runtime's poller would take a stall trigger's events away.
type notifier struct {
	epoll         int
	cancel        int   // an eventfd that ends a wait
	descriptors   []int // all that close closes
	subscriptions int
}

func newNotifier() (*notifier, error) {
	epoll, err := syscall.EpollCreate1(syscall.EPOLL_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("epoll_create1", err)
	}
	n := &notifier{epoll: epoll, descriptors: []int{epoll}}
	n.cancel, err = n.eventfd()
	if err == nil {
		err = n.poll(n.cancel, syscall.EPOLLIN)
	}
	if err != nil {
		n.close()
		return nil, err
	}
	return n, nil
}

// openCgroup refuses anything but the kernel's own folder, because subscribing writes.
func (n *notifier) openCgroup(c cgroup) (dir int, err error) {
	opened, err := c.fsys.Open(c.dir())
	if err != nil {
		return 0, err
	}
	defer opened.Close()
	if file, ok := opened.(*os.File); ok {
		var s syscall.Statfs_t
		if syscall.Fstatfs(int(file.Fd()), &s) == nil && (s.Type == cgroup1Magic || s.Type == cgroup2Magic) {
			return n.open(int(file.Fd()), ".", syscall.O_RDONLY)
		}
	}
	return 0, fmt.Errorf("%s is not on a cgroup filesystem", c.dir())
}

func (n *notifier) addLimitHits(dir int) error {
	events, err := n.open(dir, "memory.events.local", syscall.O_RDONLY)
	if err != nil {
		return err
	}
	return n.add(events, syscall.EPOLLPRI)
}

func (n *notifier) addStalls(dir int) error {
	pressure, err := n.open(dir, "memory.pressure", syscall.O_RDWR)
	if err != nil {
		return err
	}
	if _, err := syscall.Write(pressure, []byte(stallTrigger)); err != nil {
		return fmt.Errorf("setting a trigger on memory.pressure: %w", err)
	}
	return n.add(pressure, syscall.EPOLLPRI)
}

// addEvents subscribes to a file of version 1, once for each argument.
func (n *notifier) addEvents(dir int, name string, arguments ...string) error {
	control, controlErr := n.open(dir, "cgroup.event_control", syscall.O_WRONLY)
	file, fileErr := n.open(dir, name, syscall.O_RDONLY)
	events, eventsErr := n.eventfd()
	if err := errors.Join(controlErr, fileErr, eventsErr); err != nil {
		return err
	}
	for _, argument := range arguments {
		if _, err := syscall.Write(control, fmt.Appendf(nil, "%d %d %s", events, file, argument)); err != nil {
			return fmt.Errorf("subscribing to %s: %w", name, err)
		}
	}
	return n.add(events, syscall.EPOLLIN)
}

func (n *notifier) add(fd int, events uint32) error {
	if err := n.poll(fd, events); err != nil {
		return err
	}
	n.subscriptions++
	return nil
}

func (n *notifier) poll(fd int, events uint32) error {
	event := syscall.EpollEvent{Events: events | edgeTriggered}
	return os.NewSyscallError("epoll_ctl", syscall.EpollCtl(n.epoll, syscall.EPOLL_CTL_ADD, fd, &event))
}

func (n *notifier) open(dir int, name string, flags int) (int, error) {
	fd, err := openAt(dir, name, flags)
	if err != nil {
		return 0, err
	}
	n.descriptors = append(n.descriptors, fd)
	return fd, nil
}

func (n *notifier) eventfd() (int, error) {
	fd, _, errno := syscall.RawSyscall(syscall.SYS_EVENTFD2, 0, syscall.O_CLOEXEC, 0)
	if errno != 0 {
		return 0, os.NewSyscallError("eventfd2", errno)
	}
	n.descriptors = append(n.descriptors, int(fd))
	return int(fd), nil
}

// wait returns when there has been a notification since the last wait, or ctx has ended.
func (n *notifier) wait(ctx context.Context) error {
	cancelled := make(chan struct{})
	stop := context.AfterFunc(ctx, func() {
		// In either byte order this adds more than zero, and so it cannot fail.
		_, _ = syscall.Write(n.cancel, []byte{1, 0, 0, 0, 0, 0, 0, 0})
		close(cancelled)
	})
	defer func() {
		// The descriptor must not be closed, and reused, before that write.
		if !stop() {
			<-cancelled
		}
	}()
	events := make([]syscall.EpollEvent, len(n.descriptors))
	for {
		if _, err := syscall.EpollWait(n.epoll, events, -1); !errors.Is(err, syscall.EINTR) {
			return os.NewSyscallError("epoll_wait", err)
		}
	}
}

// close ends the subscriptions.
func (n *notifier) close() {
	for _, fd := range n.descriptors {
		_ = syscall.Close(fd) // nothing is buffered
	}
}
