package disk

import (
	"fmt"
	"io/fs"
	"os"
)

const (
	capabilitiesName = "security.capability"
	aclName          = "system.posix_acl_access"
	labelName        = "security.selinux"
)

// Access says who may use a file, and what a program in it may do.
type Access struct {
	Mode     fs.FileMode // with the file's type
	UID, GID int
	// These are Linux's extended attributes. Each is empty if the file has none.
	Capabilities, ACL, Label string
}

// ReadAccess follows a link at path.
func (OS) ReadAccess(path string) (Access, error) {
	info, err := os.Stat(path)
	if err != nil {
		return Access{}, err
	}
	access := Access{Mode: info.Mode()}
	access.UID, access.GID = owner(info)
	for name, value := range map[string]*string{capabilitiesName: &access.Capabilities, aclName: &access.ACL, labelName: &access.Label} {
		if *value, err = getAttribute(path, name); err != nil {
			return Access{}, fmt.Errorf("read %s of %s: %w", name, path, err)
		}
	}
	return access, nil
}

// SetAccess lets nobody gain access where this process may not set the owner, and
// fails where a program would lose a privilege.
func (OS) SetAccess(path string, access Access) error {
	// A change of owner clears capabilities and setuid, so it comes first.
	if err := os.Lchown(path, access.UID, access.GID); err != nil {
		if access.Mode.IsRegular() && access.Mode&(fs.ModeSetuid|fs.ModeSetgid) != 0 {
			return fmt.Errorf("keep the owner of a setuid or setgid file: %w", err)
		}
		if os.Lchown(path, -1, access.GID) != nil {
			deniedToOthers := ^access.Mode & 0o007
			access.Mode &^= deniedToOthers << 3 // the group is now another one
		}
	}
	if err := setAttribute(path, aclName, access.ACL); err != nil {
		return fmt.Errorf("keep the access control list: %w", err)
	}
	if err := setAttribute(path, capabilitiesName, access.Capabilities); err != nil {
		return fmt.Errorf("keep the file capabilities, which takes CAP_SETFCAP: %w", err)
	}
	if access.Label != "" {
		_ = setAttribute(path, labelName, access.Label) // a policy that forbids it has given its own
	}
	return os.Chmod(path, access.Mode)
}
