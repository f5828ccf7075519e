package staticpod

// FileSystem lets the tests cut a store off between steps.
type FileSystem = fileSystem

func (s *Store) SetFileSystem(fs FileSystem) { s.fs = fs }
