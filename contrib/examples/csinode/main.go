// Csinode is an example of a CSI node service that locks with opexec.
//
//	csinode -socket /tmp/csi.sock -root /tmp/volumes
//
// Its volumes are folders under the root, and it publishes them as symbolic
// links, so that it needs no privileges. A real plugin would mount, and would
// serve the identity service too.
package main

import (
	"context"
	"errors"
	"flag"
	"log"
	"net"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	spec "github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc"

	"github.com/podrig/podrig/opexec"
)

func main() {
	socket := flag.String("socket", "csi.sock", "the Unix socket to serve on")
	root := flag.String("root", "volumes", "the folder that holds the volumes")
	nodeID := flag.String("node-id", "example", "this node's ID")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	dir, err := filepath.Abs(*root)
	if err == nil {
		err = serve(ctx, *socket, *nodeID, folders{dir})
	}
	if err != nil {
		log.Fatal(err)
	}
}

// serve returns once ctx has ended and the calls in progress are done.
func serve(ctx context.Context, socket, nodeID string, m mounter) error {
	locks, err := opexec.New(opexec.Config{})
	if err != nil {
		return err
	}
	listener, err := net.Listen("unix", socket)
	if err != nil {
		return err
	}
	server := grpc.NewServer()
	spec.RegisterNodeServer(server, &node{id: nodeID, locks: locks, mounter: m})
	defer context.AfterFunc(ctx, server.GracefulStop)()
	if err := server.Serve(listener); !errors.Is(err, grpc.ErrServerStopped) {
		return err
	}
	return nil
}
