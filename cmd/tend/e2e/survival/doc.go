// Package survival tests that tend and its programs come through tend's own
// death, an upgrade, a hostile machine and a long life.
package survival
