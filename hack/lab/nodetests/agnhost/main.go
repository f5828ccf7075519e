//go:build suite

// Agnhost is the program in Kubernetes' test image, with only the commands that the cases run.
package main

import (
	"os"

	"github.com/spf13/cobra"
	"k8s.io/kubernetes/test/images/agnhost/fakeregistryserver"
	grpchealth "k8s.io/kubernetes/test/images/agnhost/grpc-health-checking"
	"k8s.io/kubernetes/test/images/agnhost/liveness"
	"k8s.io/kubernetes/test/images/agnhost/netexec"
	"k8s.io/kubernetes/test/images/agnhost/pause"
	webserver "k8s.io/kubernetes/test/images/agnhost/test-webserver"
)

func main() {
	root := &cobra.Command{Use: "agnhost"}
	root.AddCommand(fakeregistryserver.CmdFakeRegistryServer, grpchealth.CmdGrpcHealthChecking,
		liveness.CmdLiveness, netexec.CmdNetexec, pause.CmdPause, webserver.CmdTestWebserver)
	if root.Execute() != nil {
		os.Exit(1)
	}
}
