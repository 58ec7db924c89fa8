package plan

import "unsafe"

type choice struct{ eager, staged, direct, pushing *Program }

// Library is every program that one rank of a communicator can need.
type Library struct {
	// Image is the programs end to end, for a GPU to keep.
	Image []byte

	size                 int
	choices              [NumKinds][]choice // By root.
	twoHops              *Program
	nothing, copy, ferry *Program

	exchange, whole *Program // Not in Image.
}

// NewLibrary writes the programs of one rank.
func NewLibrary(rank, size int) *Library {
	l := &Library{size: size}
	l.nothing = l.keep(newProgram(1, 0))
	l.copy = l.keep(author{AllGather, 0, 1, 0}.eagerMove())
	l.ferry = l.keep(ferry())
	l.twoHops = l.keep(author{AllReduce, rank, size, 0}.twoHops())
	l.exchange, l.whole = author{AllReduce, rank, size, 0}.exchange(), author{AllReduce, rank, size, 0}.whole()
	for kind := range NumKinds {
		a, roots := author{kind, rank, size, 0}, 1
		switch {
		case kind == Barrier:
			continue
		case kind.Rooted():
			roots = size
		case kind.Paired():
			a.seat, a.seats = int(kind-Send), 2
		}
		for a.root = 0; a.root < roots; a.root++ {
			eager, staged := a.programs()
			l.choices[kind] = append(l.choices[kind], choice{l.keep(eager), l.keep(staged), l.keep(a.direct()), l.keep(a.pushing())})
		}
	}
	return l
}

func ferry() *Program {
	p := newProgram(1, 0)
	p.copy(0, []Operand{input(0), input(1)})
	p.copy(0, []Operand{output(1), output(0)})
	p.Early = 1
	return p
}

func (l *Library) keep(p *Program) *Program {
	if p == nil {
		return nil
	}
	p.Offset = uint32(len(l.Image))
	l.Image = append(l.Image, unsafe.Slice((*byte)(unsafe.Pointer(p)), roundUp(uint64(p.Bytes), 8))...)
	return p
}
