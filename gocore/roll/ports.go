package roll

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"dfccl/gocore/rendezvous"
)

// AtPorts has rank 0, which must run on host, listen on the first of ports that is free.
func AtPorts(job Job, host string, ports ...int) Desk { return &portsDesk{job, host, ports} }

type portsDesk struct {
	of    Job
	host  string
	ports []int
}

func (d portsDesk) Host() string      { return d.host }
func (d portsDesk) job() Job          { return d.of }
func (d portsDesk) open(string) venue { return &portsVenue{portsDesk: d} }

func (d portsDesk) String() string {
	ports := make([]string, len(d.ports))
	for i, port := range d.ports {
		ports[i] = strconv.Itoa(port)
	}
	return "tcp://" + net.JoinHostPort(d.host, strings.Join(ports, ","))
}

type portsVenue struct {
	portsDesk
	addresses []string
	resolved  time.Time
}

// listen tries for a while, because a child that is between fork and exec keeps the
// previous call's listener bound.
func (v *portsVenue) listen(ctx context.Context, rival func() bool) (net.Listener, string, error) {
	if rival() {
		return nil, "", errTaken
	}
	for start := time.Now(); time.Since(start) < grace; {
		for _, port := range v.ports {
			listener, err := v.bind(strconv.Itoa(port))
			if !errors.Is(err, unix.EADDRINUSE) {
				return listener, "", err
			}
			if rival() {
				return nil, "", errTaken
			}
		}
		if !pause(ctx, grace/20) {
			return nil, "", fmt.Errorf("%w: %w", rendezvous.ErrInUse, context.Cause(ctx))
		}
	}
	return nil, "", fmt.Errorf("%w by another job or program", rendezvous.ErrInUse)
}

// bind takes every interface unless it was given an address of this host: a name often
// stands for loopback on its own host, and an address may be a gateway's.
func (v *portsVenue) bind(port string) (net.Listener, error) {
	if _, err := netip.ParseAddr(v.host); err == nil || v.host == "localhost" {
		listener, err := net.Listen("tcp", net.JoinHostPort(v.host, port))
		if !errors.Is(err, unix.EADDRNOTAVAIL) {
			return listener, err
		}
	}
	return net.Listen("tcp", ":"+port)
}

// find spares the name server a query for each try. A name may appear late, as a pod's does.
func (v *portsVenue) find(ctx context.Context) ([]string, string, error) {
	if time.Since(v.resolved) > 10*time.Second {
		hosts, err := net.DefaultResolver.LookupHost(ctx, v.host)
		if err != nil {
			return v.addresses, "", notYet{err}
		}
		v.addresses, v.resolved = nil, time.Now()
		for _, port := range v.ports {
			for _, host := range hosts {
				v.addresses = append(v.addresses, net.JoinHostPort(host, strconv.Itoa(port)))
			}
		}
	}
	return v.addresses, "", nil
}

func (v *portsVenue) close(context.Context) {}
