package doctor

import (
	"errors"
	"fmt"
	"strings"

	"dfccl/gocore/comm"
	"dfccl/gocore/cuda"
)

func (e *examination) showPaths() {
	e.row("ranks on", "link", "peer access", "path")
	anyThroughHost := false
	var unexpected []string
	for i, a := range e.usable {
		for _, b := range e.usable[i:] {
			pair := fmt.Sprintf("%d and %d", a.Ordinal, b.Ordinal)
			link, access, reachable := "same GPU", "-", true
			if a != b {
				there, back := e.CanAccessPeer(a.Ordinal, b.Ordinal), e.CanAccessPeer(b.Ordinal, a.Ordinal)
				reachable = there && back
				link, access = e.link(a, b), either(reachable, "yes", either(there || back, "one way", "no"))
			}
			path, detour := e.tryPath(a, b)
			e.row(pair, link, access, path)
			anyThroughHost = anyThroughHost || detour != ""
			if detour != "" && reachable {
				unexpected = append(unexpected, fmt.Sprintf("%s (%s)", pair, detour))
			}
		}
	}
	if settings, _ := comm.ReadSettings(e.soundSetting); settings.ThroughHost {
		e.note("DFCCL_GPU_PATH sends every communicator through host memory")
		return
	}
	if anyThroughHost {
		e.note("a communicator goes through host memory as a whole if any of its pairs must")
	}
	if len(unexpected) > 0 {
		e.note("GPUs %s should reach each other's memory; "+
			"look for a full GPU, or for PCIe ACS or an IOMMU", strings.Join(unexpected, ", "))
	}
}

func (e *examination) link(a, b cuda.Device) string {
	from, to := e.find(a), e.find(b)
	if from < 0 || to < 0 {
		return unknown
	}
	return e.survey.Links[from][to].String()
}

func (e *examination) tryPath(a, b cuda.Device) (path, detour string) {
	if e.stuck {
		return "not tried", ""
	}
	detour, err := within(e.Patience, func() (string, error) { return e.Connect(a.Ordinal, b.Ordinal, e.soundSetting) })
	if err != nil {
		e.stuck = errors.Is(err, errStuck)
		e.problem("ranks on GPUs %d and %d cannot connect: %v", a.Ordinal, b.Ordinal, err)
		return "failed", ""
	}
	return either(detour != "", "through host memory", "device memory"), detour
}
