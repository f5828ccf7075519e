// Package csi is an [attach.Driver] and [attach.Lister] over the controller
// service of a Container Storage Interface plugin.
//
// A request's Volume is the plugin's volume ID, and its Node is the ID from
// NodeGetInfo, which is often not the node's name in Kubernetes.
//
// Real plugins return errors such as Internal after the cloud has accepted an
// attach, and gRPC does not say whether a failed call was delivered. So by
// default every publish that was handed to gRPC leaves the volume held, whatever
// its error, until an unpublish succeeds. Config.FinalCodes relaxes that for a
// plugin that you trust.
//
// Plugins' listings differ. Some have only the volumes that are attached, which
// [attach.Attacher.Verify] allows for. Some have every volume of a cloud account,
// boot disks included, or nodes that nothing is published to; see Config.KnownNode,
// the reconciler's KeepForeign and the attacher's ForgetForeignAfter.
//
// Errors keep their gRPC status, for status.Code. Any of the request's secrets
// that the plugin repeats in a message, word for word or quoted as by %q, is
// blanked out. Other encodings, and mount flags, are not.
package csi
