// Package stopping tests, through the real binary, how tend spawns programs,
// keeps them from running twice and stops them, and how it serves as an init.
//
// The tests need Debian's python3, ruby, perl, busybox-static, tini, dumb-init
// and util-linux.
package stopping
