package wire

// A fifo is a queue in one piece of memory, which it reuses.
type fifo[T any] struct {
	items []T
	head  int
}

func (f *fifo[T]) all() []T { return f.items[f.head:] }
func (f *fifo[T]) len() int { return len(f.items) - f.head }

func (f *fifo[T]) push(items ...T) {
	if len(f.items)+len(items) > cap(f.items) && f.head >= f.len() {
		f.items, f.head = f.items[:copy(f.items, f.all())], 0
	}
	f.items = append(f.items, items...)
}

func (f *fifo[T]) drop(count int) {
	if f.head += count; f.head == len(f.items) {
		f.items, f.head = f.items[:0], 0
	}
}

func (f *fifo[T]) shrink() {
	if cap(f.items) > 2*f.len()+512 {
		f.items, f.head = append([]T(nil), f.all()...), 0
	}
}
