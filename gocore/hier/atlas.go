package hier

// Atlas says which ranks are on which host.
type Atlas struct {
	// Hosts holds each host's ranks in order. The hosts are in the order of their first ranks.
	Hosts      [][]int
	host, seat []int // By rank.
	widest     int
}

// NewAtlas takes any name for each rank's host.
func NewAtlas(names []string) *Atlas {
	a, numbers := &Atlas{}, map[string]int{}
	for rank, name := range names {
		host, known := numbers[name]
		if !known {
			host, numbers[name] = len(a.Hosts), len(a.Hosts)
			a.Hosts = append(a.Hosts, nil)
		}
		a.host, a.seat = append(a.host, host), append(a.seat, len(a.Hosts[host]))
		a.Hosts[host] = append(a.Hosts[host], rank)
		a.widest = max(a.widest, len(a.Hosts[host]))
	}
	return a
}

// Size returns the number of ranks.
func (a *Atlas) Size() int { return len(a.host) }

// Host returns the number of a rank's host.
func (a *Atlas) Host(rank int) int { return a.host[rank] }

// Seat returns a rank's place among those of its host.
func (a *Atlas) Seat(rank int) int { return a.seat[rank] }

// Even reports whether all hosts have equally many ranks.
func (a *Atlas) Even() bool { return a.widest*len(a.Hosts) == a.Size() }

// Agent returns the rank whose turn it is on a host.
func (a *Atlas) Agent(host, turn int) int { return a.Hosts[host][turn%len(a.Hosts[host])] }
