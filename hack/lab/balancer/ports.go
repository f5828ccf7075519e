//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"syscall"

	"golang.org/x/sys/unix"
)

// port is on 127.0.0.1.
type port int

func (p port) String() string { return fmt.Sprintf("127.0.0.1:%d", int(p)) }

func sharePort(fd int) error { return unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEPORT, 1) }

// reservePorts binds ports without listening on them. While a backend is down,
// its port then refuses connections, and no other program is given it.
func reservePorts(n int) (ports []port, release func(), err error) {
	var sockets []int
	release = func() {
		for _, fd := range sockets {
			unix.Close(fd)
		}
	}
	reserve := func() error {
		fd, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
		if err != nil {
			return err
		}
		sockets = append(sockets, fd)
		// Shared only after the bind, or the kernel could pick a port that is shared already.
		if err := unix.Bind(fd, &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}); err != nil {
			return err
		}
		addr, err := unix.Getsockname(fd)
		if err != nil {
			return err
		}
		ports = append(ports, port(addr.(*unix.SockaddrInet4).Port))
		return sharePort(fd)
	}
	for range n {
		if err := reserve(); err != nil {
			release()
			return nil, nil, fmt.Errorf("reserving a port: %w", err)
		}
	}
	return ports, release, nil
}

func (p port) listen() (net.Listener, error) {
	cfg := net.ListenConfig{Control: func(_, _ string, c syscall.RawConn) error {
		var shareErr error
		err := c.Control(func(fd uintptr) { shareErr = sharePort(int(fd)) })
		return errors.Join(err, shareErr)
	}}
	return cfg.Listen(context.Background(), "tcp", p.String())
}
