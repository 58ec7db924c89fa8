package launcher

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"strings"

	"dfccl/gocore/roll"
)

const tcpScheme = "tcp://"

// findDesk returns nil for a job on one host. ours are the launchers that describe
// this job, and found are all, innermost first.
func findDesk(where string, ours, found []launcher, env environ, size int) (_ roll.Desk, spread string, _ error) {
	known := false
	for _, l := range ours {
		var err error
		if spread, known, err = l.spread(env, size); err != nil {
			return nil, "", err
		} else if known {
			break
		}
	}
	job := roll.Job{Label: where, Secret: env("DFCCL_SECRET")}
	switch {
	case size == 1:
		return nil, spread, nil
	case strings.HasPrefix(where, tcpScheme):
		// Hosts may know rank 0's by different names.
		if job.Label = ""; len(ours) > 0 {
			job = ours[0].brand(env, job)
		}
		desk, err := tcpDesk(where, job)
		return desk, spread, err
	case spread != "":
		if strings.HasPrefix(where, "/") {
			job.Label = ""
		}
		for _, l := range ours {
			if desk := l.desk(env, l.brand(env, job)); desk != nil {
				return desk, spread, nil
			}
		}
		return nil, "", fmt.Errorf("the job spans several hosts (%s), and the ranks have nowhere to meet: "+
			"set DFCCL_RENDEZVOUS to tcp://HOST:PORT on rank 0's host", spread)
	case known || where != "" || isLoopback(env("MASTER_ADDR")):
		return nil, "", nil
	case len(ours) == 0 && len(found) > 0 && env("WORLD_SIZE") != "":
		// MASTER_ADDR is that of the job around this group.
		return nil, "", nil
	default:
		// A cluster operator, or the user, has named a master and said nothing of hosts.
		return torchDesk(env, torchBrand(env, job)), "", nil
	}
}

func tcpDesk(where string, job roll.Job) (roll.Desk, error) {
	host, text, err := net.SplitHostPort(strings.TrimPrefix(where, tcpScheme))
	port, ok := parsePort(text)
	if err != nil || host == "" || !ok {
		return nil, fmt.Errorf("rendezvous %q is not of the form tcp://HOST:PORT or tcp://[IPV6]:PORT", where)
	}
	return roll.AtPorts(job, host, port), nil
}

// torchBrand leaves out the restart count, which each agent keeps for itself, and the
// master's address, which hosts may spell differently.
func torchBrand(env environ, job roll.Job) roll.Job {
	job.Label += env.label(" torchrun", "MASTER_PORT", "TORCHELASTIC_RUN_ID")
	if env("TORCHELASTIC_RUN_ID") != "" {
		job.Worker = env("RANK")
	}
	return job
}

func torchDesk(env environ, job roll.Job) roll.Desk {
	host := strings.Trim(env("MASTER_ADDR"), "[]")
	port, ok := parsePort(env("MASTER_PORT"))
	switch {
	case host == "" || !ok:
		return nil
	case env("TORCHELASTIC_USE_AGENT_STORE") == "True":
		return roll.AtStore(job, host, port)
	default:
		// The program may open a store of its own on MASTER_PORT.
		return roll.AtPorts(job, host, portsFor(job.Label, port)...)
	}
}

func slurmDesk(env environ, job roll.Job) roll.Desk {
	host := firstHost(env("SLURM_STEP_NODELIST"))
	if host == "" {
		return nil
	}
	port, _ := parsePort(env("MASTER_PORT"))
	return roll.AtPorts(job, host, portsFor(job.Label, port)...)
}

// firstHost reads a list such as "rack[2-3]-n[07,09-12],login", whose ranges keep their zeros.
func firstHost(list string) (host string) {
	for {
		i := strings.IndexAny(list, "[,")
		if i < 0 {
			return host + list
		}
		if host += list[:i]; list[i] == ',' {
			return host
		}
		ranges, rest, closed := strings.Cut(list[i+1:], "]")
		if !closed {
			return ""
		}
		host, list = host+ranges[:strings.IndexAny(ranges+",", ",-")], rest
	}
}

// portsFor picks ports below those of torchrun, of Kubernetes' nodes and of outgoing connections.
func portsFor(label string, avoid int) (ports []int) {
	const first, span, count, stride = 20000, 9000, 4, 2251
	sum := sha256.Sum256([]byte(label))
	start := int(binary.LittleEndian.Uint32(sum[:]) % span)
	for i := range count {
		if port := first + (start+i*stride)%span; port != avoid {
			ports = append(ports, port)
		}
	}
	return ports
}

func parsePort(text string) (int, bool) {
	port, err := strconv.ParseUint(text, 10, 16)
	return int(port), err == nil && port > 0
}

func isLoopback(host string) bool {
	address, err := netip.ParseAddr(strings.Trim(cmp.Or(host, "::1"), "[]"))
	return host == "localhost" || err == nil && (address.IsLoopback() || address.IsUnspecified())
}

// BulletinDesk is for a group whose ranks may be anywhere, whatever the launcher says.
func BulletinDesk(bulletin roll.Bulletin, getenv func(string) string) roll.Desk {
	job := roll.Job{Secret: strings.TrimSpace(getenv("DFCCL_SECRET"))}
	return roll.AtBulletin(job, bulletin)
}
