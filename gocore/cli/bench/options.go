package bench

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"dfccl/gocore/call"
	"dfccl/gocore/elem"
	"dfccl/gocore/plan"
	"dfccl/gocore/rendezvous"
	sizes "dfccl/gocore/size"
)

// Flags are the command line as it was typed.
type Flags struct {
	Collectives, Sizes                     []string
	Device, Type, Op, Least, Most          string
	Ranks, Factor, Repetitions, Iterations int
	JSON                                   bool
	// Given reports whether a flag, by its long name, was on the command line.
	Given func(string) bool
}

// Options are flags that make sense.
type Options struct {
	Kinds                   []plan.Kind // Send stands for a ring of sends and receives.
	Sizes                   []int
	Type                    elem.Type
	Op                      elem.Op
	Device                  string
	Ranks                   int // 0 for the default.
	Repetitions, Iterations int // Iterations is 0 to choose for each trial.
	JSON                    bool
}

// Parse refuses whatever is wrong on any machine.
func (f Flags) Parse() (o Options, err error) {
	o = Options{Device: f.Device, Ranks: f.Ranks, Repetitions: f.Repetitions, Iterations: f.Iterations, JSON: f.JSON}
	switch {
	case f.Given("ranks") && (f.Ranks < 1 || f.Ranks > rendezvous.MaxSize):
		return o, fmt.Errorf("--ranks is %d, and must be from 1 to %d", f.Ranks, rendezvous.MaxSize)
	case f.Repetitions < 1:
		return o, fmt.Errorf("--repetitions is %d, and must be at least 1", f.Repetitions)
	case f.Given("iterations") && f.Iterations < 1:
		return o, fmt.Errorf("--iterations is %d, and must be at least 1", f.Iterations)
	}
	if o.Device, err = choose("--device", f.Device, []string{"auto", "cpu", "gpu"}, strings.ToLower); err != nil {
		return o, err
	}
	if o.Kinds, err = f.kinds(); err != nil {
		return o, err
	}
	if o.Sizes, err = f.sizes(); err != nil {
		return o, err
	}
	if o.Type, err = choose("--dtype", f.Type, below(elem.NumTypes), elem.Type.String); err != nil {
		return o, err
	}
	if o.Op, err = choose("--op", f.Op, below(elem.NumOps), elem.Op.String); err != nil {
		return o, err
	}
	if f.Given("op") && !slices.ContainsFunc(o.Kinds, plan.Kind.Reduces) {
		return o, errors.New("--op is only for all_reduce, reduce_scatter and reduce")
	}
	if _, _, ok := elem.Lower(o.Type, o.Op); !ok {
		return o, fmt.Errorf("%s is not defined on %s", o.Op, o.Type)
	}
	return o, nil
}

func (f Flags) kinds() (kinds []plan.Kind, _ error) {
	every := slices.DeleteFunc(below(plan.NumKinds), func(k plan.Kind) bool {
		return k == plan.AllToAllV || k == plan.Recv
	})
	if len(f.Collectives) == 0 {
		return []plan.Kind{plan.AllReduce}, nil
	}
	for word := range strings.SplitSeq(strings.Join(f.Collectives, ","), ",") {
		if normalise(word) == "all" {
			kinds = append(kinds, every...)
			continue
		}
		kind, err := choose("the collective", word, every, nameOf)
		if err != nil {
			return nil, err
		}
		kinds = append(kinds, kind)
	}
	return kinds, nil
}

func (f Flags) sizes() (sizes []int, _ error) {
	if !f.Given("sizes") {
		return f.sizeRange()
	}
	if f.Given("min-bytes") || f.Given("max-bytes") || f.Given("factor") {
		return nil, errors.New("--sizes does not go with --min-bytes, --max-bytes or --factor")
	}
	for _, text := range f.Sizes {
		size, err := parseSize(text)
		if err != nil {
			return nil, fmt.Errorf("--sizes: %w", err)
		}
		sizes = append(sizes, size)
	}
	if len(sizes) == 0 {
		return nil, errors.New("--sizes is empty")
	}
	return sizes, nil
}

func (f Flags) sizeRange() (sizes []int, _ error) {
	least, err := parseSize(f.Least)
	if err != nil {
		return nil, fmt.Errorf("--min-bytes: %w", err)
	}
	most, err := parseSize(f.Most)
	if err != nil {
		return nil, fmt.Errorf("--max-bytes: %w", err)
	}
	switch {
	case f.Factor < 2:
		return nil, fmt.Errorf("--factor is %d, and must be at least 2", f.Factor)
	case !f.Given("min-bytes"):
		least = min(least, most)
	case f.Given("max-bytes") && least > most:
		return nil, fmt.Errorf("--min-bytes is %s, which is above --max-bytes, %s", f.Least, f.Most)
	}
	for sizes = []int{least}; least <= most/f.Factor; {
		least *= f.Factor
		sizes = append(sizes, least)
	}
	return sizes, nil
}

func nameOf(kind plan.Kind) string {
	if kind == plan.Send {
		return "send_recv"
	}
	return kind.String()
}

// below returns all the values of an enumeration.
func below[T ~uint8](count T) (values []T) {
	for value := range count {
		values = append(values, value)
	}
	return values
}

func choose[T any](what, word string, values []T, name func(T) string) (none T, _ error) {
	var names []string
	for _, value := range values {
		if normalise(name(value)) == normalise(word) {
			return value, nil
		}
		names = append(names, name(value))
	}
	return none, fmt.Errorf("%s is %q, and must be one of %s", what, word, strings.Join(names, ", "))
}

// normalise lets a name be spelled as in NCCL, PyTorch or MPI.
func normalise(word string) string {
	word = strings.NewReplacer("_", "", "-", "", " ", "").Replace(strings.ToLower(word))
	aliases := map[string]string{
		"float": "float32", "fp32": "float32", "double": "float64", "fp64": "float64",
		"half": "float16", "fp16": "float16", "bf16": "bfloat16", "bcast": "broadcast", "cuda": "gpu",
	}
	if alias, ok := aliases[word]; ok {
		return alias
	}
	return word
}

func parseSize(text string) (int, error) { return sizes.Parse(text, 1, call.MaxBytes) }
