// Package status shows the live jobs of this user, from the boards of their processes.
// It imports board, timeline and waits.
package status
