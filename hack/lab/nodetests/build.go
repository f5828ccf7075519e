//go:build linux

package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// peerFiles are below test/ in Kubernetes' module, by the package of ours that receives them.
var peerFiles = map[string][]string{
	"lifecycle": {"e2e_node/container_lifecycle_test.go", "e2e_node/container_lifecycle_pod_construction.go"},
	"common": {
		"e2e/common/node/init_container.go", "e2e/common/node/container_restart_policy.go", "e2e/common/node/runtime.go",
		"e2e/common/node/container_probe.go", "e2e/common/node/lifecycle_hook.go", "e2e/common/node/expansion.go",
		"e2e/common/node/pods.go", "e2e/common/node/container.go", "e2e/common/node/framework.go",
	},
}

// withoutKubelet is the only edit of their files. pods.go imports the whole kubelet for one
// constant, and gets it from where the kubelet does.
var withoutKubelet = strings.NewReplacer(
	`"k8s.io/kubernetes/pkg/kubelet"`, `kubelet "k8s.io/kubernetes/pkg/kubelet/apis/config/v1beta1"`,
	"kubelet.MaxCrashLoopBackOff", "kubelet.MaxContainerBackOff",
)

// build makes the programs cases, agnhost and virtualkubelet in bin.
func build(ctx context.Context, bin string) error {
	module, err := output(exec.CommandContext(ctx, "go", "list", "-m", "-f", "{{.Dir}}", "k8s.io/kubernetes"))
	if err != nil {
		return err
	}
	overlay, err := writeOverlay(module, bin)
	if err != nil {
		return err
	}
	for _, args := range [][]string{
		{"build", "-ldflags=-s", "-o", bin, "-tags=suite", "-overlay", overlay, "./nodetests/cases", "./nodetests/agnhost"},
		{"build", "-C", "../../contrib/examples/virtualkubelet", "-ldflags=-s", "-o", bin, "."},
	} {
		if _, err := output(exec.CommandContext(ctx, "go", args...)); err != nil {
			return err
		}
	}
	return nil
}

func writeOverlay(module, scratch string) (overlay string, err error) {
	replace := map[string]string{}
	for folder, files := range peerFiles {
		for _, file := range files {
			text, err := os.ReadFile(filepath.Join(module, "test", file))
			if err != nil {
				return "", err
			}
			name := "peer_" + strings.Replace(filepath.Base(file), "_test.go", ".go", 1)
			replace[filepath.Join("nodetests/cases", folder, name)] = filepath.Join(scratch, name)
			if err := os.WriteFile(filepath.Join(scratch, name), []byte(withoutKubelet.Replace(string(text))), 0o600); err != nil {
				return "", err
			}
		}
	}
	text, err := json.Marshal(struct{ Replace map[string]string }{replace})
	if err != nil {
		return "", err
	}
	overlay = filepath.Join(scratch, "overlay.json")
	return overlay, os.WriteFile(overlay, text, 0o600)
}

func output(cmd *exec.Cmd) (string, error) {
	cmd.Stderr = os.Stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w", cmd, err)
	}
	return strings.TrimSpace(string(out)), nil
}
