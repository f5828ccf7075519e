package csi

import (
	"fmt"
	"io"
	"log/slog"

	spec "github.com/container-storage-interface/spec/lib/go/csi"

	"github.com/podrig/podrig/opexec/attach"
)

// Data is what a plugin needs beyond the names in an [attach.Request]. Detach
// uses only Secrets.
type Data struct {
	// Capability says how the volume will be used. Without an access type it is
	// a mounted filesystem, and without an access mode it has the request's.
	// Nil lacks both.
	Capability *spec.VolumeCapability
	// ReadOnly is passed on only if the plugin has PUBLISH_READONLY, as the
	// specification demands, so the node has to mount read-only too.
	ReadOnly      bool
	VolumeContext map[string]string
	Secrets       Secrets
}

// Secrets are credentials for the plugin. They print, log and encode as "[redacted]".
type Secrets map[string]string

const redacted = "[redacted]"

// Format hides the secrets from package fmt.
func (Secrets) Format(f fmt.State, _ rune) { _, _ = io.WriteString(f, redacted) }

// LogValue hides the secrets from slog.
func (Secrets) LogValue() slog.Value { return slog.StringValue(redacted) }

// MarshalText hides the secrets from JSON and other encodings.
func (Secrets) MarshalText() ([]byte, error) { return []byte(redacted), nil }

// capability completes the request's capability, without changing the caller's.
func (d *Driver) capability(req attach.Request[Data]) (*spec.VolumeCapability, error) {
	given := req.Data.Capability
	c := &spec.VolumeCapability{AccessType: given.GetAccessType()}
	if c.AccessType == nil {
		c.AccessType = &spec.VolumeCapability_Mount{Mount: &spec.VolumeCapability_MountVolume{}}
	}
	mode := given.GetAccessMode().GetMode()
	if mode == spec.VolumeCapability_AccessMode_UNKNOWN {
		mode = d.accessMode(req.Mode)
	}
	switch mode {
	case spec.VolumeCapability_AccessMode_UNKNOWN:
		return nil, fmt.Errorf("csi: Mode %q is unknown", req.Mode)
	case spec.VolumeCapability_AccessMode_MULTI_NODE_READER_ONLY,
		spec.VolumeCapability_AccessMode_MULTI_NODE_SINGLE_WRITER,
		spec.VolumeCapability_AccessMode_MULTI_NODE_MULTI_WRITER:
	default:
		if req.Mode.Shared() {
			return nil, fmt.Errorf("csi: Mode %s allows many nodes, but Data.Capability is %v", req.Mode, mode)
		}
	}
	c.AccessMode = &spec.VolumeCapability_AccessMode{Mode: mode}
	return c, nil
}

func (d *Driver) accessMode(mode attach.Mode) spec.VolumeCapability_AccessMode_Mode {
	switch {
	case mode == attach.ReadOnlyMany:
		return spec.VolumeCapability_AccessMode_MULTI_NODE_READER_ONLY
	case mode == attach.ReadWriteMany:
		return spec.VolumeCapability_AccessMode_MULTI_NODE_MULTI_WRITER
	case mode != attach.ReadWriteOnce && mode != attach.ReadWriteOncePod:
		return spec.VolumeCapability_AccessMode_UNKNOWN
	case !d.can.SingleNodeMultiWriter:
		return spec.VolumeCapability_AccessMode_SINGLE_NODE_WRITER
	case mode == attach.ReadWriteOnce:
		return spec.VolumeCapability_AccessMode_SINGLE_NODE_MULTI_WRITER
	default:
		return spec.VolumeCapability_AccessMode_SINGLE_NODE_SINGLE_WRITER
	}
}
