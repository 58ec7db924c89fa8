package doctor

import (
	"dfccl/gocore/cuda"
	"dfccl/gocore/fabric"
)

// bind gives a plugin the context that a rank would.
func bind() {
	if primary, err := cuda.Primary(0); err == nil {
		primary.Bind()
	}
}

func (e *examination) showNetwork() {
	plugin, err := fabric.Open(fabric.Config{Getenv: e.getenv, Log: e.note, Patience: e.Patience, NUMANode: -1, Bind: bind})
	switch {
	case err != nil:
		e.problem("%v", err)
	case plugin == nil:
		e.row("between hosts", "TCP")
		if advice := fabric.Advice("/sys", e.getenv); advice != "" {
			e.note("%s", advice)
		}
	default:
		e.row("between hosts", plugin.Describe().String())
		plugin.Close()
	}
}
