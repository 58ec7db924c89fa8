package elem

import (
	"fmt"
	"strings"
	"testing"
)

func TestLower(t *testing.T) {
	const floats, integers = "sum prod min max avg premul_sum", "sum prod min max avg premul_sum and or xor"
	special := map[Type]string{
		Bool:       "sum=uint8:or prod=uint8:and min=uint8:and max=uint8:or and=uint8:and or=uint8:or xor=uint8:xor",
		Complex64:  "sum=float32:sum avg=float32:avg premul_sum=float32:premul_sum",
		Complex128: "sum=float64:sum avg=float64:avg premul_sum=float64:premul_sum",
	}
	for typ := range NumTypes {
		var defined []string
		for op := range NumOps {
			if as, with, ok := Lower(typ, op); ok && as == typ && with == op {
				defined = append(defined, op.String())
			} else if ok {
				defined = append(defined, fmt.Sprintf("%s=%s:%s", op, as, with))
			}
		}
		want := special[typ]
		if strings.Contains(typ.String(), "float") {
			want = floats
		} else if want == "" {
			want = integers
		}
		if got := strings.Join(defined, " "); got != want {
			t.Errorf("%s has %q, want %q", typ, got, want)
		}
	}
}

func TestSizesMatchNames(t *testing.T) {
	for typ := range NumTypes {
		name, _, _ := strings.Cut(typ.String(), "_")
		bits := strings.TrimLeft(name, "abcdefghijklmnopqrstuvwxyz")
		if typ == Bool {
			bits = "8"
		}
		if bits != fmt.Sprint(8*typ.Size()) {
			t.Errorf("%s has %d bytes", typ, typ.Size())
		}
	}
}
