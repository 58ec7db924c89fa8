package comm

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"dfccl/gocore/fault"
	"dfccl/gocore/hier"
	"dfccl/gocore/launcher"
	"dfccl/gocore/rendezvous"
	"dfccl/gocore/roll"
	"dfccl/gocore/waits"
	"dfccl/gocore/wire"
)

// MaxRanks bounds a communicator that spans hosts.
const MaxRanks = 4096

// roster is who is in a communicator that spans hosts.
type roster struct {
	group   waits.ID
	cards   []card
	atlas   *hier.Atlas
	gateway *gateway
}

// card is what each rank says at the roll call.
type card struct {
	Protocol   string
	Host       string
	Process    waits.ID
	Group      waits.ID // Rank 0's counts, as does its name.
	Name       string
	GlobalRank int
	NoGPU      string
	GPU        [16]byte
	wire       wire.Card
}

// callRoll finds out which ranks are on which host. Only if there are several does it open a port.
func (f *founder) callRoll(ctx context.Context) (err error) {
	desk := f.place.Desk
	f.place.Desk = nil // Communicators that are made from this one meet through it.
	if f.place.Rank == 0 {
		defer roll.Dismiss(desk)
	}
	mine := card{Protocol: protocol, Group: newID(), Name: f.name, GlobalRank: f.globalRank, NoGPU: f.noGPU}
	if mine.Host, err = launcher.Host(f.place.Address); err != nil {
		return err
	}
	mine.Host += " " + strings.TrimSpace(f.getenv("NCCL_HOSTID"))
	if mine.Process, err = f.process.identity(); err != nil {
		return err
	}
	if f.engine != nil {
		mine.GPU = f.engine.Device.UUID
	}
	cards, err := swapCards(ctx, desk, f.place, mine)
	if err != nil {
		return err
	}
	twins := 0
	for rank, theirs := range cards {
		if theirs.Protocol != protocol {
			return fault.New(fault.Mismatch, "rank %d speaks version %s of dfccl's protocol, but rank %d speaks version %s; "+
				"install the same release on every host", rank, theirs.Protocol, f.place.Rank, protocol)
		}
		if theirs.Process == mine.Process && rank < f.place.Rank {
			twins++
		}
	}
	if f.name = cards[0].Name; !f.seat(cards[0].Group, cards, nil) {
		return nil
	}

	if f.roster.gateway, err = f.openGateway(twins, cmp.Or(desk.Host(), strings.Trim(f.getenv("MASTER_ADDR"), "[] "))); err != nil {
		_, _ = swapCards(ctx, desk, f.place, doorway{Problem: err.Error()}) // It is for the others' sake.
		return err
	}
	doorways, err := swapCards(ctx, desk, f.place, doorway{Card: f.roster.gateway.node.Card()})
	for rank, theirs := range doorways {
		if cards[rank].wire = theirs.Card; theirs.Problem != "" {
			return fault.New(fault.Peer, "rank %d cannot reach other hosts: %s", rank, theirs.Problem)
		}
	}
	return err
}

type doorway struct {
	Card    wire.Card
	Problem string
}

func swapCards[T any](ctx context.Context, desk roll.Desk, place launcher.Place, mine T) ([]T, error) {
	text, err := json.Marshal(mine)
	if err != nil {
		return nil, err
	}
	texts, err := roll.Call(ctx, desk, place.Rank, place.Size, text)
	cards := make([]T, len(texts))
	for rank, text := range texts {
		if err := json.Unmarshal(text, &cards[rank]); err != nil {
			return nil, fmt.Errorf("%w: rank %d has another release of dfccl: %w", rendezvous.ErrMismatch, rank, err)
		}
	}
	return cards, err
}

// seat has each host's ranks meet by themselves, and reports whether there are several hosts.
func (f *founder) seat(group waits.ID, cards []card, through *gateway) bool {
	hosts := make([]string, len(cards))
	for rank, theirs := range cards {
		hosts[rank] = theirs.Host
	}
	atlas := hier.NewAtlas(hosts)
	f.place.Address.Name = fmt.Sprintf("group %x host %d", group, atlas.Host(f.place.Rank))
	if f.roster = nil; len(atlas.Hosts) == 1 {
		return false
	}
	f.roster = &roster{group, cards, atlas, through}
	if rank := slices.IndexFunc(cards, func(theirs card) bool { return theirs.NoGPU != "" }); rank >= 0 {
		f.doWithoutGPU(rank, cards[rank].NoGPU)
	}
	return true
}

func (f *founder) doWithoutGPU(rank int, why string) {
	if f.engine = nil; f.noGPU == "" {
		f.noGPU = fmt.Sprintf("has no use for its GPU, because rank %d %s", rank, why)
	}
}

// neighbourhood returns this rank's place among those of its host.
func (f *founder) neighbourhood() (seat, seats int) {
	if f.roster == nil {
		return f.place.Rank, f.place.Size
	}
	atlas := f.roster.atlas
	return atlas.Seat(f.place.Rank), len(atlas.Hosts[atlas.Host(f.place.Rank)])
}
