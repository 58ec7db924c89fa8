package wire

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"time"

	"dfccl/gocore/fault"
)

const maxNICs = 8

// A nic is one address of an interface.
type nic struct {
	name   string
	prefix netip.Prefix
}

func (c nic) String() string { return c.name + " " + c.prefix.Addr().String() }

func findNICs(config Config) ([]nic, error) {
	interfaces, err := net.Interfaces()
	if err != nil {
		return nil, fmt.Errorf("listing network interfaces: %w", err)
	}
	var all []nic
	for _, in := range interfaces {
		addresses, err := in.Addrs()
		if err != nil || in.Flags&net.FlagUp == 0 {
			continue
		}
		for _, address := range addresses {
			if prefix, err := netip.ParsePrefix(address.String()); err == nil {
				all = append(all, nic{in.Name, prefix})
			}
		}
	}
	return choose(all, config.Interfaces, config.Family, sourceToward(config.Toward))
}

// sourceToward returns the local address that routes to a host, if there is one.
// Connecting a datagram socket sends nothing.
func sourceToward(host string) netip.Addr {
	if name, _, err := net.SplitHostPort(host); err == nil {
		host = name
	}
	if host = strings.Trim(host, "[]"); host == "" {
		return netip.Addr{}
	}
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	conn, err := new(net.Dialer).DialContext(ctx, "udp", net.JoinHostPort(host, "9"))
	if err != nil {
		return netip.Addr{}
	}
	defer conn.Close()
	return conn.LocalAddr().(*net.UDPAddr).AddrPort().Addr().Unmap()
}

// choose returns one address for each interface to use, the best first.
func choose(all []nic, names, family string, source netip.Addr) ([]nic, error) {
	family = strings.TrimSpace(family)
	if family != "" && family != "AF_INET" && family != "AF_INET6" {
		return nil, fault.New(fault.Invalid, "NCCL_SOCKET_FAMILY is %q, and must be AF_INET or AF_INET6", family)
	}
	// A host's own name often resolves to loopback, which says nothing about the others.
	if source.IsLoopback() {
		source = netip.Addr{}
	}
	rank := func(c nic) int {
		switch address := c.prefix.Addr(); {
		case address == source:
			return 0
		case address.Is6() == source.Is6():
			return 1
		}
		return 2
	}
	usable := slices.DeleteFunc(slices.Clone(all), func(c nic) bool {
		address := c.prefix.Addr()
		return address.Is6() && address.IsLinkLocalUnicast() || family != "" && address.Is6() != (family == "AF_INET6")
	})
	slices.SortStableFunc(usable, func(a, b nic) int { return rank(a) - rank(b) })

	filters := []string{names}
	if strings.TrimSpace(names) == "" {
		filters = []string{"^lo,docker,br-,virbr", "^lo", "lo"}
		if i := slices.IndexFunc(all, func(c nic) bool { return rank(c) == 0 }); i >= 0 {
			filters = slices.Insert(filters, 0, "="+all[i].name)
		}
	}
	for _, filter := range filters {
		var chosen []nic
		for _, c := range usable {
			taken := slices.ContainsFunc(chosen, func(other nic) bool { return other.name == c.name })
			if !taken && len(chosen) < maxNICs && admits(filter, c.name) {
				chosen = append(chosen, c)
			}
		}
		if chosen != nil {
			return chosen, nil
		}
	}
	return nil, fault.New(fault.Invalid,
		"no network interface fits NCCL_SOCKET_IFNAME=%q and NCCL_SOCKET_FAMILY=%q: this host has %v", names, family, all)
}

// admits applies a filter in the syntax of NCCL_SOCKET_IFNAME.
func admits(filter, name string) bool {
	filter, exclude := strings.CutPrefix(strings.TrimSpace(filter), "^")
	filter, exact := strings.CutPrefix(strings.TrimSpace(filter), "=")
	for _, item := range strings.FieldsFunc(filter, func(r rune) bool { return r == ',' || r == ' ' }) {
		if name == item || !exact && strings.HasPrefix(name, item) {
			return !exclude
		}
	}
	return exclude
}

// A route is one way to a peer. With no from, the kernel picks the source.
type route struct {
	from   netip.Addr
	to     netip.AddrPort
	proven bool // The peer has been met there.
}

// pair gives each remote address a local one on its subnet, spreading over those that
// fit. Addresses that need a router come last.
func pair(local []nic, remote []netip.AddrPort) []route {
	var near, far []route
	for i, to := range remote {
		r := route{to: to}
		for j := range local {
			if prefix := local[(i+j)%len(local)].prefix; prefix.Contains(to.Addr()) {
				r.from = prefix.Addr()
				break
			}
		}
		if r.from.IsValid() {
			near = append(near, r)
		} else {
			far = append(far, r)
		}
	}
	return append(near, far...)
}
