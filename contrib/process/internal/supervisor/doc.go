// Package supervisor is the process between an agent and one of its containers. It
// starts the command, inherits its orphans, writes its log, keeps the deadline of a stop
// and records the exit. It ends when nothing of the container is left.
//
// It is the agent's own program, run again under [Name], and takes over in an init
// function. Go initializes packages in the order of their paths, each once its imports
// are done. This one must not import unicode, and so neither strings, bytes nor fmt. It
// then runs before every package that does, and the program's other packages cost a
// supervisor no memory and have no side effects in it.
//
// A supervisor outlives upgrades of the agent, so later releases have to keep
// understanding its messages and its [State].
package supervisor
