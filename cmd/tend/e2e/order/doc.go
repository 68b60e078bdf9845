// Package order tests dependencies, readiness, health, replicas, sockets and
// rolls through the real binary, with real servers.
package order
