// Package csi attaches volumes through a Container Storage Interface plugin. Its
// [Driver] is an [attach.Driver] and [attach.Lister] over the plugin's controller service.
//
//	conn, err := grpc.NewClient("unix:/csi/csi.sock", grpc.WithTransportCredentials(insecure.NewCredentials()))
//	driver, err := csi.New(ctx, conn, csi.Config{})
//	attacher, err := attach.New(driver, attach.Config{})
//
// A request's Volume is the plugin's volume ID. Its Node is the ID from
// NodeGetInfo, which is often not the node's name in Kubernetes.
//
// # Guarantees
//
// A publish that fails counts as attached until an unpublish succeeds. Real plugins
// return errors such as Internal after the cloud has accepted the attach, and gRPC
// does not say whether a failed call was delivered.
//
// Errors keep their gRPC status, for status.Code. If the plugin repeats one of the
// request's secrets in a message, word for word or quoted as by %q, it is blanked out.
// Other encodings, and mount flags, are not.
//
// # Limits
//
// A reply may have 4 MiB, unless the connection says otherwise. A listing may have
// 10,000 pages and 64 MiB, and a publish context 64 KiB. A message is cut at 1 KiB.
package csi
