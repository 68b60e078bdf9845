// Package chaos tries to break tend's promises with random faults. A seed fixes
// the order of the faults, though not how they fall against tend's own work.
//
// Each failure begins with the name of its check: twin, early-kill, zombie,
// leftover, output, running-set, untouched, or crash. scripts/chaos makes the
// long run, and shows that each check catches a broken tend.
package chaos
