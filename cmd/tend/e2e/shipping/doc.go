// Package shipping tests what surrounds the supervisor: top, metrics, the
// container image, the man page, systemd's protocol and the docs.
package shipping
