// Package fleet tests control commands, reloading and output through the real
// binary. Plain sessions of commands are scripts in testdata/fleet.
package fleet
