package roll

import (
	"net"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"dfccl/gocore/rendezvous"
)

func issue(t *testing.T, addresses ...netip.Addr) (string, Desk) {
	ticket, err := IssueTicket(addresses)
	require.NoError(t, err)
	desk := ticketsDesk(t, ticket)
	t.Cleanup(func() { Dismiss(desk) })
	return ticket, desk
}

func ticketsDesk(t *testing.T, ticket string) Desk {
	desk, err := AtTicket(Job{}, ticket)
	require.NoError(t, err)
	return desk
}

func TestTicketServesUntilDismissed(t *testing.T) {
	ticket, desk := issue(t, netip.MustParseAddr(loopback))
	// Its first address leads nowhere.
	roundabout := ticketsDesk(t, strings.Replace(ticket, loopback, "127.0.0.2,"+loopback, 1))
	for range 2 {
		succeeds(t, start(patient(t), roundabout, 1, 3), start(patient(t), desk, 2, 3), start(patient(t), desk, 0, 3))
	}
	Dismiss(desk)
	fails(t, rendezvous.ErrPeer, "it has been used", start(patient(t), desk, 0, 2), start(patient(t), roundabout, 1, 2))
}

func TestBoothIgnoresStrangers(t *testing.T) {
	ticket, desk := issue(t, netip.MustParseAddr(loopback))
	silent, err := net.Dial("tcp", desk.(*ticketDesk).addresses[0])
	require.NoError(t, err)
	defer silent.Close()
	other := ticketsDesk(t, strings.Replace(ticket, TicketScheme, TicketScheme+"X", 1))
	Dismiss(other)
	fails(t, rendezvous.ErrPeer, "is refused", start(patient(t), other, 1, 2))
	succeeds(t, start(patient(t), desk, 0, 2), start(patient(t), desk, 1, 2))
}

func TestTicketText(t *testing.T) {
	ticket, desk := issue(t, slices.Repeat([]netip.Addr{netip.MustParseAddr(loopback)}, 20)...)
	require.LessOrEqual(t, len(ticket), MaxTicket)
	require.True(t, strings.HasSuffix(ticket, ","+loopback))
	require.NotContains(t, desk.String(), desk.job().Label)
	for _, damaged := range []string{"ticket:", "ticket:T,80", "ticket:T,x,127.0.0.1", "ticket:T,80,name"} {
		_, err := AtTicket(Job{}, damaged)
		require.ErrorContains(t, err, "damaged")
	}
}
