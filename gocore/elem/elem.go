package elem

import "fmt"

// Type is the type of a buffer's elements.
type Type uint8

// The element types.
const (
	Float32 Type = iota
	Float64
	Float16
	BFloat16
	Float8E4M3
	Float8E5M2
	Int8
	Uint8
	Int16
	Uint16
	Int32
	Uint32
	Int64
	Uint64
	Bool
	Complex64
	Complex128
	NumTypes
)

var types = [NumTypes]struct {
	name string
	size int
}{
	{"float32", 4}, {"float64", 8}, {"float16", 2}, {"bfloat16", 2},
	{"float8_e4m3", 1}, {"float8_e5m2", 1},
	{"int8", 1}, {"uint8", 1}, {"int16", 2}, {"uint16", 2},
	{"int32", 4}, {"uint32", 4}, {"int64", 8}, {"uint64", 8},
	{"bool", 1}, {"complex64", 8}, {"complex128", 16},
}

// Size returns the bytes in one element.
func (t Type) Size() int { return types[t].size }

// IsFloat reports whether t is a real floating-point type.
func (t Type) IsFloat() bool { return t <= Float8E5M2 }

// IsInteger reports whether t is a signed or an unsigned integer type.
func (t Type) IsInteger() bool { return t >= Int8 && t <= Uint64 }

func (t Type) String() string {
	if t >= NumTypes {
		return fmt.Sprintf("type %d", uint8(t))
	}
	return types[t].name
}

// Op is a reduction operator.
type Op uint8

// The reduction operators.
const (
	Sum Op = iota
	Prod
	Min
	Max
	Avg
	PremulSum
	And
	Or
	Xor
	NumOps
)

var opNames = [NumOps]string{"sum", "prod", "min", "max", "avg", "premul_sum", "and", "or", "xor"}

func (o Op) String() string {
	if o >= NumOps {
		return fmt.Sprintf("operator %d", uint8(o))
	}
	return opNames[o]
}

// Lower returns the real type and operator that compute o on t, so that
// executors need no code for bool or complex. ok is false if o is not defined
// on t.
func Lower(t Type, o Op) (_ Type, _ Op, ok bool) {
	additive := o == Sum || o == Avg || o == PremulSum
	switch {
	case t.IsFloat():
		return t, o, o <= PremulSum
	case t == Complex64:
		return Float32, o, additive
	case t == Complex128:
		return Float64, o, additive
	case t != Bool:
		return t, o, true
	case o == Sum || o == Max:
		return Uint8, Or, true
	case o == Prod || o == Min:
		return Uint8, And, true
	default:
		return Uint8, o, !additive
	}
}
