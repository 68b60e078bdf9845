// Package cluster tests cluster_lock and tend solo --cluster-lock through the
// real binary, on a real PostgreSQL.
package cluster
