// Package elem names the element types and reduction operators, and says which
// pairs are allowed. Its numbers are those of dfccl.h. It imports nothing from
// the project.
package elem
