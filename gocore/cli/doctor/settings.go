package doctor

import (
	"dfccl/gocore/comm"
	"dfccl/gocore/size"
)

// A setting is a variable that comm.ReadSettings reads, and how to write its value.
type setting struct {
	name  string
	value func(comm.Settings) string
}

func settings() []setting {
	return []setting{
		{"DFCCL_TIMEOUT", func(s comm.Settings) string { return s.Timeout.String() }},
		{"DFCCL_ON_ERROR", func(s comm.Settings) string { return either(s.Raise, "raise", "exit") }},
		{"DFCCL_GPU_PATH", func(s comm.Settings) string { return either(s.ThroughHost, "host", "auto") }},
		{"DFCCL_SHARE_LIMIT", func(s comm.Settings) string { return size.Format(s.ShareLimit) }},
		{"DFCCL_TRACE", func(s comm.Settings) string { return either(s.Trace == "", "off", s.Trace) }},
	}
}

func either(condition bool, yes, no string) string {
	if condition {
		return yes
	}
	return no
}

func (e *examination) showSettings() {
	e.sound = map[string]string{}
	for _, s := range settings() {
		// One at a time, or the first bad one would hide the rest.
		text := e.getenv(s.name)
		parsed, err := comm.ReadSettings(func(name string) string { return either(name == s.name, text, "") })
		if err != nil {
			e.row(s.name, "invalid")
			e.problem("%v", err)
			continue
		}
		e.sound[s.name] = text
		e.row(s.name, s.value(parsed)+either(text == "", " (default)", ""))
	}
	for _, name := range []string{
		"DFCCL_RENDEZVOUS", "CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_MAX_CONNECTIONS", "CUDA_MPS_PIPE_DIRECTORY",
		"NCCL_HOSTID", "NCCL_SOCKET_IFNAME", "NCCL_SOCKET_FAMILY", "NCCL_NET", "NCCL_NET_PLUGIN",
	} {
		if text := e.getenv(name); text != "" {
			e.row(name, text)
		}
	}
	if e.getenv("DFCCL_SECRET") != "" {
		e.row("DFCCL_SECRET", "set")
	}
}

func (e *examination) soundSetting(name string) string { return e.sound[name] }
