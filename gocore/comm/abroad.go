package comm

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"dfccl/gocore/board"
	"dfccl/gocore/fault"
	"dfccl/gocore/proxy"
	"dfccl/gocore/waits"
	"dfccl/gocore/wire"
)

// abroad is what a communicator knows of the ranks on other hosts. While an operation is slow, its
// monitor asks one rank of each host what the boards there say. The process's lock covers it.
type abroad struct {
	hearsay   []hearsay       // By rank.
	inquiries []inquiry       // By host.
	ledgers   []*waits.Ledger // By rank, on any host.
}

// hearsay stands in for a rank's board.
type hearsay struct {
	Rank    int
	Fate    string
	Silence time.Duration
	Said    *waits.Report
}

func (h *hearsay) Silent(time.Time) time.Duration { return h.Silence }

func (h *hearsay) Report() *waits.Report {
	if h.Said == nil {
		return &waits.Report{}
	}
	return h.Said
}

type inquiry struct {
	turn  int // How many ranks have been passed over, for having gone or not answering.
	asked time.Time
	open  bool
}

// letter is a question, or its answer.
type letter struct {
	Group    waits.ID
	From, To int
	Ranks    []hearsay    `json:",omitempty"`
	Failure  *fault.Error `json:",omitempty"`
}

func (c *Comm) startProxy() error {
	r := c.roster
	options := proxy.Options{
		Atlas: r.atlas, Rank: c.place.Rank, Node: r.gateway.node, Peers: make([]*wire.Peer, c.place.Size),
		Table: c.table, Library: c.library, Host: c.host, GPU: c.gpu,
		Scratch: &r.gateway.scratch, Pinned: r.gateway.pinnedFor(c.engine),
	}
	for rank, theirs := range r.cards {
		var err error
		if rank != c.place.Rank {
			options.Peers[rank], err = options.Node.Peer(theirs.wire)
		}
		if err != nil {
			return err
		}
	}
	c.proxy = proxy.NewTeam(options)
	c.abroad = abroad{make([]hearsay, c.place.Size), make([]inquiry, len(r.atlas.Hosts)), make([]*waits.Ledger, c.place.Size)}
	return nil
}

// seatOf returns a rank's place in the table, if it is on this host.
func (c *Comm) seatOf(rank int) (seat int, here bool) {
	if c.roster == nil {
		return rank, true
	}
	atlas := c.roster.atlas
	return atlas.Seat(rank), atlas.Host(rank) == atlas.Host(c.place.Rank)
}

// witness is what is known of a rank's process.
type witness interface {
	Report() *waits.Report
	Silent(now time.Time) time.Duration
}

func (c *Comm) witness(rank int) witness {
	if seat, here := c.seatOf(rank); here {
		return &c.peers[seat].board
	}
	return &c.abroad.hearsay[rank]
}

func (c *Comm) processOf(rank int) waits.ID {
	if c.roster != nil {
		return c.roster.cards[rank].Process
	}
	return c.peers[rank].id
}

// fateAbroad is fate for a rank on another host.
func (c *Comm) fateAbroad(rank int) string {
	if err := c.proxy.Peers[rank].Err(); err != nil && c.abroad.hearsay[rank].Fate == "" {
		return fmt.Sprintf("died, exited or was cut off (%v)", err)
	}
	return c.abroad.hearsay[rank].Fate
}

func (c *Comm) groupIn(report *waits.Report, rank int) []waits.Group {
	at := slices.IndexFunc(report.Groups, func(g waits.Group) bool { return uint64(g.ID) == c.table.ID && g.Rank == rank })
	if at < 0 {
		return nil
	}
	return []waits.Group{{ID: report.Groups[at].ID, Rank: rank, Ledger: report.Groups[at].Ledger}}
}

func (c *Comm) readLedgers() {
	for rank := range c.abroad.ledgers {
		if group := c.groupIn(c.witness(rank).Report(), rank); group != nil {
			c.abroad.ledgers[rank] = group[0].Ledger
		}
	}
}

// inquire asks after the ranks that slow operations need, less often as those grow old.
func (p *Process) inquire(v *view) {
	const slowest = 500 * time.Millisecond
	quickest := quickPeriod
	if len(p.syncs) > 0 {
		quickest = time.Millisecond
	}
	for _, op := range v.ops {
		c, age := op.comm, v.now.Sub(op.since)
		if c.roster == nil || age < quickest {
			continue
		}
		for _, rank := range op.unfinished() {
			if _, here := c.seatOf(rank); !here {
				c.ask(c.roster.atlas.Host(rank), v.now, min(max(quickest, age/16), slowest))
			}
		}
	}
}

func (c *Comm) ask(host int, now time.Time, period time.Duration) {
	atlas, q := c.roster.atlas, &c.abroad.inquiries[host]
	rank, waited := atlas.Agent(host, c.table.Rank+q.turn), now.Sub(q.asked)
	switch silence := &c.abroad.hearsay[rank].Silence; {
	case waited < period:
		return
	case c.fate(rank) != "":
		q.turn++
	case q.open && waited < board.Silence:
		return
	case q.open:
		*silence += waited
		q.turn++
	}
	if rank = atlas.Agent(host, c.table.Rank+q.turn); c.fate(rank) == "" {
		q.asked, q.open = now, true
		c.roster.gateway.send(c.proxy.Peers[rank], letter{Group: waits.ID(c.table.ID), From: c.place.Rank, To: rank})
	} else {
		q.open = false
	}
}

func (p *Process) read(g *gateway, from *wire.Peer, l letter) {
	p.mu.Lock()
	defer p.mu.Unlock()
	at := slices.IndexFunc(p.comms, func(c *Comm) bool { return c.roster != nil && c.roster.group == l.Group && c.place.Rank == l.To })
	answer := letter{Group: l.Group, From: l.To, To: l.From}
	switch {
	case l.Ranks != nil && at >= 0:
		p.comms[at].heed(l)
	case l.Ranks == nil && at >= 0:
		answer.Ranks = p.comms[at].testify()
		answer.Failure, _ = errors.AsType[*fault.Error](p.comms[at].table.Failure())
		g.send(from, answer)
	case l.Ranks == nil:
		answer.Ranks = []hearsay{{Rank: l.To, Said: &waits.Report{Failure: p.failure}}}
		if p.leftAbroad[membership{l.Group, l.To}] {
			answer.Ranks[0].Fate = fateLeft
		}
		g.send(from, answer)
	}
}

type membership struct {
	group waits.ID
	rank  int
}

// testify returns what this host's ranks say, as far as it concerns the communicator and the graph.
func (c *Comm) testify() (ranks []hearsay) {
	for _, rank := range c.table.Seated {
		said := *c.witness(rank).Report()
		said.Groups = c.groupIn(&said, rank)
		ranks = append(ranks, hearsay{rank, c.fate(rank), c.witness(rank).Silent(time.Now()), &said})
	}
	return ranks
}

func (c *Comm) heed(answer letter) {
	for _, h := range answer.Ranks {
		if h.Rank >= 0 && h.Rank < c.place.Size {
			c.abroad.hearsay[h.Rank], c.abroad.inquiries[c.roster.atlas.Host(h.Rank)].open = h, false
		}
	}
	if answer.Failure != nil {
		c.table.Relay(*answer.Failure)
	}
}

// flush waits until other hosts have what this process has told them, since it may be about to end.
func (p *Process) flush() {
	p.opening.Lock()
	defer p.opening.Unlock()
	for _, g := range p.gateways {
		g.node.Flush(farewell)
	}
}
