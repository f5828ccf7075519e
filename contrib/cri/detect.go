//go:build unix

package cri

import (
	"context"
	"encoding/json"
	"fmt"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// CgroupDriver is what the runtime makes its cgroups with. A pod's cgroup has to
// be made in the same way, or the pod does not start.
type CgroupDriver string

// The drivers.
const (
	DriverCgroupfs CgroupDriver = "cgroupfs"
	DriverSystemd  CgroupDriver = "systemd"
)

// detectCgroupDriver asks the runtime. One that cannot say is taken to use cgroupfs.
func detectCgroupDriver(ctx context.Context, client runtimeapi.RuntimeServiceClient) (CgroupDriver, error) {
	reply, err := client.RuntimeConfig(ctx, &runtimeapi.RuntimeConfigRequest{})
	if status.Code(err) == codes.Unimplemented {
		return containerd1CgroupDriver(ctx, client)
	}
	if err != nil {
		return "", err
	}
	// The zero driver is systemd, so an empty reply must not be read.
	if linux := reply.GetLinux(); linux != nil && linux.GetCgroupDriver() == runtimeapi.CgroupDriver_SYSTEMD {
		return DriverSystemd, nil
	}
	return DriverCgroupfs, nil
}

// containerd1CgroupDriver reads the configuration that containerd 1.6 and 1.7 show
// in their verbose status, since they have no RuntimeConfig.
func containerd1CgroupDriver(ctx context.Context, client runtimeapi.RuntimeServiceClient) (CgroupDriver, error) {
	reply, err := client.Status(ctx, &runtimeapi.StatusRequest{Verbose: true})
	if err != nil {
		return "", err
	}
	text, shown := reply.GetInfo()["config"]
	if !shown {
		return DriverCgroupfs, nil
	}
	var config struct {
		Containerd struct {
			DefaultRuntimeName string
			Runtimes           map[string]struct{ Options struct{ SystemdCgroup bool } }
		}
	}
	if err := json.Unmarshal([]byte(text), &config); err != nil {
		return "", fmt.Errorf("reading the runtime's configuration: %w", err)
	}
	if config.Containerd.Runtimes[config.Containerd.DefaultRuntimeName].Options.SystemdCgroup {
		return DriverSystemd, nil
	}
	return DriverCgroupfs, nil
}

// features is what a runtime has to confirm, because one that lacks it ignores the request.
type features struct{ strictGroups, recursiveReadOnly bool }

func detectFeatures(ctx context.Context, client runtimeapi.RuntimeServiceClient) (features, error) {
	reply, err := client.Status(ctx, &runtimeapi.StatusRequest{})
	found := features{strictGroups: reply.GetFeatures().GetSupplementalGroupsPolicy()}
	for _, handler := range reply.GetRuntimeHandlers() {
		if handler.GetName() == "" { // the default one
			found.recursiveReadOnly = handler.GetFeatures().GetRecursiveReadOnlyMounts()
		}
	}
	return found, err
}
