// Package jobs tests every, schedule, on_failure and tend solo through the real binary.
package jobs
