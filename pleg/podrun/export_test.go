package podrun

import "github.com/podrig/podrig/internal/atomicfile"

// SetFiles has the folder write through files.
func (f *Folder) SetFiles(files atomicfile.FS) { f.files = files }
