// Package call describes an operation as the user asked for it, checks its
// arguments, and carries its outcome back. It imports only elem, fault and plan.
package call
