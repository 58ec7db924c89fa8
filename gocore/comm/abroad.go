package comm

import (
	"encoding/json"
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
	hearsay   []hearsay         // By rank.
	inquiries []inquiry         // By host.
	ledgers   []*waits.Ledger   // By rank, on any host.
	goneAt    map[int]time.Time // When a stalled operation first found that a rank had gone.
}

// ledgerAge is how old a ledger from a host that answers can be: the slowest inquiry, and a look at each end.
const ledgerAge = slowestInquiry + 5*monitorPeriod

const slowestInquiry = time.Second

// hearsay stands in for a rank's board.
type hearsay struct {
	Rank    int
	Fate    string
	Closing bool // It will submit nothing that its ledger lacks.
	Silence time.Duration
	Said    *waits.Report
	heard   time.Time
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
	// Names and Followed are the operations that the question is about, and the ranks whose waits matter.
	Names    []uint64
	Followed []int        `json:",omitempty"`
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
	c.abroad = abroad{
		hearsay: make([]hearsay, c.place.Size), inquiries: make([]inquiry, len(r.atlas.Hosts)), ledgers: make([]*waits.Ledger, c.place.Size), goneAt: map[int]time.Time{},
	}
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

// outlasts reports whether an operation has stood still for some time since a rank went. Until then,
// what that rank did last may have yet to show.
func (op *standing) outlasts(rank int, by time.Duration) bool {
	goneAt := op.comm.abroad.goneAt
	if op.errand == nil {
		return true
	}
	if goneAt[rank].IsZero() {
		goneAt[rank] = time.Now()
	}
	return op.AsOf.Sub(goneAt[rank]) > by
}

// maySubmit is false once a rank has begun to close.
func (c *Comm) maySubmit(rank int) bool {
	if seat, here := c.seatOf(rank); here {
		return c.table.MaySubmit(seat)
	}
	return !c.abroad.hearsay[rank].Closing
}

func (c *Comm) ledgerIn(report *waits.Report, rank int) *waits.Ledger {
	for _, group := range report.Groups {
		if uint64(group.ID) == c.table.ID && group.Rank == rank {
			return group.Ledger
		}
	}
	return nil
}

func (c *Comm) readLedgers() {
	for rank := range c.abroad.ledgers {
		c.abroad.ledgers[rank] = c.ledgerIn(c.witness(rank).Report(), rank)
	}
}

// inquire asks after the ranks that slow operations need. It asks less often, and about fewer
// operations, the older those are and the more ranks there are to ask and answer.
func (p *Process) inquire(v *view) {
	const crowd = 16
	for _, c := range p.comms {
		if c.roster == nil {
			continue
		}
		quickest, slow := quickPeriod, monitorPeriod
		if len(p.syncs) > 0 {
			quickest, slow = time.Millisecond, 0
		}
		quickest = min(quickest*time.Duration(1+c.place.Size/crowd), slowestInquiry)
		question, hosts, period := letter{Group: c.roster.group, From: c.place.Rank}, map[int]bool{}, slowestInquiry
		for _, op := range slices.Concat(v.threads, v.holds, v.ops) {
			age := v.now.Sub(op.since)
			if op.comm != c || age < max(slow, quickest) || len(question.Names) >= max(crowd, MaxRanks/c.place.Size) {
				continue
			}
			question.Names, question.Followed = append(question.Names, op.Listing), append(question.Followed, op.followed()...)
			period = min(period, max(quickest, age/16))
			for _, rank := range op.unfinished() {
				hosts[c.roster.atlas.Host(rank)] = true
			}
		}
		slices.Sort(question.Followed)
		question.Followed = slices.Compact(question.Followed)
		delete(hosts, c.roster.atlas.Host(c.place.Rank))
		for host := range hosts {
			c.ask(host, question, v.now, period)
		}
	}
}

func (c *Comm) ask(host int, question letter, now time.Time, period time.Duration) {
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
		q.asked, q.open, question.To = now, true, rank
		c.roster.gateway.send(c.proxy.Peers[rank], question)
	} else {
		q.open = false
	}
}

func (p *Process) read(g *gateway, from *wire.Peer, text []byte) {
	var l letter
	if json.Unmarshal(text, &l) != nil {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	at := slices.IndexFunc(p.comms, func(c *Comm) bool { return c.roster != nil && c.roster.group == l.Group && c.place.Rank == l.To })
	answer := letter{Group: l.Group, From: l.To, To: l.From, Names: l.Names}
	switch {
	case l.Ranks != nil && at >= 0:
		p.comms[at].heed(l)
	case l.Ranks == nil && at >= 0:
		answer.Ranks = p.comms[at].testify(l)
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

// testify returns what this host's ranks say, as far as it was asked.
func (c *Comm) testify(question letter) (ranks []hearsay) {
	for _, rank := range c.table.Seated {
		closing := !c.maySubmit(rank) // Before the ledger.
		report := c.witness(rank).Report()
		said := waits.Report{Failure: report.Failure}
		if slices.Contains(question.Followed, rank) {
			said.Own, said.Heard = report.Own, report.Heard
		}
		if ledger := c.ledgerIn(report, rank); ledger != nil {
			said.Groups = []waits.Group{{ID: question.Group, Rank: rank, Ledger: ledger.Extract(question.From, question.Names)}}
		}
		ranks = append(ranks, hearsay{Rank: rank, Fate: c.fate(rank), Closing: closing, Silence: c.witness(rank).Silent(time.Now()), Said: &said})
	}
	return ranks
}

func (c *Comm) heed(answer letter) {
	for _, h := range answer.Ranks {
		if ledger := c.ledgerIn(h.Report(), h.Rank); ledger != nil {
			ledger.Asked = answer.Names
		}
		if h.heard = time.Now(); h.Rank >= 0 && h.Rank < c.place.Size {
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
