//go:build !amd64

package reduce

type level struct{ name string }

var (
	levels = []level{{name: "portable"}}
	active = levels[0]
)

func (j *job) run(n int) { j.portable(0, n) }
