//go:build unix

package draine2e

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/coder/websocket"
	"github.com/stretchr/testify/require"
)

const asApplication = "PODRIG_DRAIN_APPLICATION"

func TestMain(m *testing.M) {
	if os.Getenv(asApplication) != "" {
		runApplication()
		return
	}
	m.Run()
}

// runApplication closes its WebSockets on SIGTERM, but drops any request, so
// only the drainer keeps those from failing.
func runApplication() {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	go func() { // do not outlive the test
		_, _ = io.Copy(io.Discard, os.Stdin)
		stop()
	}()

	var sockets sync.RWMutex
	released := make(chan struct{})
	mux := http.NewServeMux()
	mux.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "ok") })
	mux.HandleFunc("/release", func(http.ResponseWriter, *http.Request) { close(released) })
	mux.HandleFunc("/slow", func(w http.ResponseWriter, _ *http.Request) {
		<-released
		fmt.Fprint(w, "ok")
	})
	mux.HandleFunc("/socket", func(w http.ResponseWriter, r *http.Request) {
		sockets.RLock()
		defer sockets.RUnlock()
		if conn, err := websocket.Accept(w, r, nil); err == nil {
			<-ctx.Done()
			conn.Close(websocket.StatusGoingAway, "SIGTERM")
		}
	})
	fmt.Println(httptest.NewServer(mux).Listener.Addr())
	<-ctx.Done()
	sockets.Lock()
}

// application is the process behind the proxy.
type application struct {
	cmd *exec.Cmd

	mu   sync.Mutex
	addr string // empty while it is down, when the port may be someone else's
}

func (a *application) start(t *testing.T) {
	self, err := os.Executable()
	require.NoError(t, err)
	cmd := exec.CommandContext(t.Context(), self)
	cmd.Env = append(os.Environ(), asApplication+"=1", "GORACE=atexit_sleep_ms=0")
	cmd.Stderr = os.Stderr
	_, err = cmd.StdinPipe()
	require.NoError(t, err)
	out, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	a.cmd = cmd
	addr, err := bufio.NewReader(out).ReadString('\n')
	require.NoError(t, err)
	a.setAddr(strings.TrimSpace(addr))
}

func (a *application) terminate(t *testing.T) {
	a.setAddr("")
	require.NoError(t, a.cmd.Process.Signal(syscall.SIGTERM))
	require.NoError(t, a.cmd.Wait())
}

func (a *application) setAddr(addr string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.addr = addr
}

func (a *application) dial(ctx context.Context, network, _ string) (net.Conn, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.addr == "" {
		return nil, syscall.ECONNREFUSED
	}
	return new(net.Dialer).DialContext(ctx, network, a.addr)
}
