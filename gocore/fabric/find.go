package fabric

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// libraries returns the files that an entry of NCCL_NET_PLUGIN may mean, in NCCL's order.
func libraries(entry string) []string {
	switch {
	case strings.EqualFold(entry, "STATIC_PLUGIN"):
		return []string{""}
	case strings.Contains(entry, "/"), strings.HasPrefix(entry, "lib") && strings.HasSuffix(entry, ".so"):
		return []string{entry}
	default:
		return []string{entry, "libnccl-net-" + entry + ".so"}
	}
}

// find takes the first plugin that works, if any does.
func (f *Fabric) find() error {
	list, wanted := f.config.Getenv("NCCL_NET_PLUGIN"), f.config.Getenv("NCCL_NET")
	entries := strings.FieldsFunc(list, func(r rune) bool { return r == ',' })
	switch {
	case strings.EqualFold(list, "none"), strings.EqualFold(wanted, "Socket"):
		entries = nil
	case list == "":
		entries = []string{"libnccl-net.so"}
	}
	var failures []string
	for _, entry := range entries {
		err := f.try(entry, wanted)
		if err == nil {
			break
		}
		if list != "" || !errors.Is(err, errAbsent) {
			failures = append(failures, fmt.Sprintf("the network plugin %s is not used: %v", entry, err))
		}
	}
	// Socket and IB are parts of NCCL, for which TCP stands in.
	builtIn := slices.Contains([]string{"", "socket", "ib"}, strings.ToLower(wanted))
	if f.plugin == nil && !builtIn {
		failures = slices.Insert(failures, 0, fmt.Sprintf("NCCL_NET is %q, and no such plugin works", wanted))
		return errors.New(strings.Join(failures, "; "))
	}
	for _, failure := range failures {
		f.config.Log("%s", failure)
	}
	return nil
}

func (f *Fabric) try(entry, wanted string) error {
	var p *plugin
	err := errAbsent
	for _, file := range libraries(entry) {
		found, failure := load(file)
		if p = found; p != nil {
			break
		}
		if !errors.Is(failure, errAbsent) {
			err = failure
		}
	}
	if p == nil {
		return err
	}
	if wanted != "" && !strings.EqualFold(wanted, p.name) {
		return fmt.Errorf("it is named %q", p.name)
	}
	if err := p.start(); err != nil {
		return err
	}
	if err := f.survey(p); err != nil {
		f.warn(p.finish())
		return err
	}
	f.plugin = p
	return nil
}
