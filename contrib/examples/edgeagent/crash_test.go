//go:build linux

package main

import (
	"context"
	"log/slog"
	"testing"

	"github.com/podrig/podrig/pleg/podrun"
	"github.com/podrig/podrig/pleg/podrun/podruntest"
)

func onNode(ctx context.Context, node *podruntest.Node[spec]) error {
	cfg := podrun.Config[spec]{Report: node.ControlPlane.Report, Logger: slog.New(slog.DiscardHandler), NoJitter: true}
	return run(ctx, node.Runtime, node.Store, cfg, node.ControlPlane.Pods)
}

func TestCrashes(t *testing.T) { podruntest.Test(t, onNode, podruntest.Config[spec]{}) }
func FuzzAgent(f *testing.F)   { podruntest.Fuzz(f, onNode, podruntest.Config[spec]{}) }
