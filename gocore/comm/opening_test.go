package comm

import (
	"testing"
	"time"

	"dfccl/gocore/fault"
)

// beginAll starts every rank on one goroutine, and then waits for each.
func beginAll(t *testing.T, size int, begin func(rank int) (*Opening, error)) []*Comm {
	t.Helper()
	openings, comms := make([]*Opening, size), make([]*Comm, size)
	var err error
	for rank := range size {
		if openings[rank], err = begin(rank); err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = openings[rank].Close() }) // The test may have closed it.
		succeeds(t, openings[rank].SetName("begun"))
	}
	for rank, o := range openings {
		if comms[rank], err = o.Wait(); err != nil {
			t.Fatal(err)
		}
		if name := comms[rank].table.Name(); name != "begun" {
			t.Errorf("rank %d has the name %q", rank, name)
		}
	}
	return comms
}

func TestOneGoroutineBeginsEveryRank(t *testing.T) {
	const hosts = "abab"
	place := onHosts(hosts)
	configOf := func(rank int) Config {
		config := newConfig(len(hosts))
		config.Rank, config.Supervised, config.Timeout = rank, true, 0
		place(&config)
		config.Bulletin = nil
		return config
	}
	ticket, err := NewTicket(configOf(0).Getenv)
	succeeds(t, err)
	comms := beginAll(t, len(hosts), func(rank int) (*Opening, error) {
		config := configOf(rank)
		config.Rendezvous = ticket
		return Begin(config)
	})
	if comms[0].roster == nil || comms[0].table.Timeout != Forever {
		t.Errorf("got roster %v and a timeout of %v", comms[0].roster, comms[0].table.Timeout)
	}
	works(t, comms)
	works(t, beginAll(t, len(hosts), func(rank int) (*Opening, error) { return comms[rank].BeginSplit(0, 0) }))
	succeeds(t, comms[3].Abort())
	works(t, beginAll(t, 3, func(rank int) (*Opening, error) { return comms[rank].BeginShrink([]int{3}) }))
}

func TestAbortGivesUpTheChildren(t *testing.T) {
	c := open(t, 3)[0]
	split, err := c.BeginSplit(0, 0)
	succeeds(t, err)
	shrunk, err := c.BeginShrink([]int{2})
	succeeds(t, err)
	if settled, err := c.Check(false); settled || err != nil {
		t.Errorf("got %v and %v while its children wait", settled, err)
	}
	time.AfterFunc(10*time.Millisecond, func() { _ = c.Abort() })
	_, err = c.Check(true)
	succeeds(t, err)
	for _, child := range []*Opening{split, shrunk} {
		_, err := child.Wait()
		fails(t, err, fault.Closed, "aborted")
	}
}

func TestAParentReportsAFailedChildUntilThatIsClosed(t *testing.T) {
	comms := open(t, 3)
	succeeds(t, comms[1].Close())
	child, err := comms[0].BeginShrink([]int{2})
	succeeds(t, err)
	_, err = comms[0].Check(true)
	fails(t, err, fault.Peer, "rank 1 closed the communicator before it joined")
	succeeds(t, child.Close())
	_, err = comms[0].Check(true)
	succeeds(t, err)
}
