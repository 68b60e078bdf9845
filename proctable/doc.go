// Package proctable reads Linux's process table: single processes, whole trees,
// and the running copies of a command.
//
// A pid alone is not an identity, since the kernel reuses it. An [ID] adds the
// start time, so it can be stored, and later signalled or awaited, without ever
// reaching a stranger. IDs are comparable within one [Epoch].
//
// [Get], [Snapshot] and [Tree] describe processes. [Scan] and [Table.Copies]
// answer "is this command running already?", however it was spelled.
//
// Processes come and go while they are read. A function that asks about one
// process reports [ErrGone]; one that lists several leaves it out. A process
// that /proc hides from the caller (the hidepid mount option) counts as gone.
// Without a /proc of the caller's own PID namespace, functions fail with
// [ErrUnavailable], or give their zero answer if they return no error.
//
// Everything but a [Table] and a [Witness] is safe for concurrent use.
package proctable
