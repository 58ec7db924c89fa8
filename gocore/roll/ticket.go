package roll

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"dfccl/gocore/rendezvous"
)

// A ticket is "ticket:token,port,address,address...". It leads to a booth, which is a board for one
// note in the process that issued it. That process need not be a rank.
const (
	TicketScheme = "ticket:"
	// MaxTicket bounds a ticket's text.
	MaxTicket = 127
)

// The kinds of request to a booth. Each has a connection to itself, and is answered with the note.
const (
	askRead byte = iota + 1
	askPin
	askClose
)

func boothPass(token string) pass {
	return pass{tag: digest("booth tag", token), key: digest("booth key", token)}
}

// IssueTicket opens a booth at some of this host's addresses. It stays open until Dismiss.
func IssueTicket(addresses []netip.Addr) (string, error) {
	at := ":0"
	if len(addresses) == 1 {
		at = netip.AddrPortFrom(addresses[0], 0).String()
	}
	listener, err := net.Listen("tcp", at)
	if err != nil {
		return "", fmt.Errorf("opening a port for the ranks to meet at: %w", err)
	}
	token := rand.Text()
	ticket := fmt.Sprint(TicketScheme, token, ",", listener.Addr().(*net.TCPAddr).Port)
	for _, address := range addresses {
		if longer := ticket + "," + address.String(); len(longer) <= MaxTicket {
			ticket = longer
		}
	}
	go (&booth{listener: listener, pass: boothPass(token)}).serve()
	return ticket, nil
}

type booth struct {
	listener net.Listener
	pass     pass

	mu   sync.Mutex
	note []byte
}

func (b *booth) serve() {
	places := make(chan struct{}, spareStrays)
	for {
		conn, err := b.listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil {
			time.Sleep(5 * time.Millisecond)
			continue
		}
		places <- struct{}{}
		go func() {
			b.answer(conn)
			_ = conn.Close()
			<-places
		}()
	}
}

func (b *booth) answer(conn net.Conn) {
	_ = conn.SetDeadline(time.Now().Add(handshakeTime))
	link, err := b.pass.greet(conn)
	if err != nil {
		return
	}
	request, err := link.receive()
	if err != nil {
		return
	}
	b.mu.Lock()
	switch request[0] {
	case askPin:
		b.note = request[1:]
	case askClose:
		_ = b.listener.Close()
	}
	reply := append([]byte{request[0]}, b.note...)
	b.mu.Unlock()
	_ = link.send(reply) // Whoever misses it asks again.
}

// AtTicket has the note pinned at a ticket's booth. Whoever holds the ticket can take part.
func AtTicket(job Job, ticket string) (Desk, error) {
	words := strings.Split(strings.TrimPrefix(ticket, TicketScheme), ",")
	if len(words) < 3 {
		return nil, errors.New("the ticket is damaged: it names no address")
	}
	d := &ticketDesk{pass: boothPass(words[0])}
	for _, host := range words[2:] {
		address, err := netip.ParseAddrPort(net.JoinHostPort(host, words[1]))
		if err != nil {
			return nil, fmt.Errorf("the ticket is damaged: %w", err)
		}
		d.addresses = append(d.addresses, address.String())
	}
	job.Label = words[0]
	d.boardDesk = boardDesk{job, "the ticket from " + d.addresses[0], "", func() board { return Bulletin(d.post) }}
	return d, nil
}

type ticketDesk struct {
	boardDesk
	pass      pass
	addresses []string
}

// Dismiss closes the booth of a ticket's desk, and does nothing to any other. Rank 0 calls it after
// the job's last Call.
func Dismiss(desk Desk) {
	if d, ok := desk.(*ticketDesk); ok {
		ctx, cancel := context.WithTimeout(context.Background(), grace)
		defer cancel()
		_, _ = d.request(ctx, askClose, "") // At worst a port stays open.
	}
}

func (d *ticketDesk) post(_, note string) (string, error) {
	if note == "" {
		return d.request(context.Background(), askRead, "")
	}
	return d.request(context.Background(), askPin, note)
}

// request returns a notYet unless the booth is sure to be gone, since it was open before its ticket was issued.
func (d *ticketDesk) request(ctx context.Context, kind byte, note string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, handshakeTime)
	defer cancel()
	replies, failures := make(chan string, len(d.addresses)), make(chan error, len(d.addresses))
	for i, address := range d.addresses {
		go func() {
			pause(ctx, time.Duration(i)*stagger)
			if reply, err := d.exchange(ctx, address, append([]byte{kind}, note...)); err != nil {
				failures <- err
			} else {
				replies <- reply
			}
		}()
	}
	var doubt error
	for range d.addresses {
		select {
		case reply := <-replies:
			return reply, nil
		case err := <-failures:
			if !errors.Is(err, unix.ECONNREFUSED) && !errors.Is(err, errStranger) {
				doubt = notYet{err}
			}
		}
	}
	if doubt != nil {
		return "", doubt
	}
	return "", faultf(rendezvous.ErrPeer, "the ticket (NCCL's unique ID) is refused at %s: it has been used, "+
		"the process that issued it has ended, or a firewall is in the way", strings.Join(d.addresses, " and "))
}

func (d *ticketDesk) exchange(ctx context.Context, address string, request []byte) (string, error) {
	l := dial(ctx, address, d.pass)
	if l.err != nil {
		return "", l.err
	}
	defer l.hangUp()
	defer context.AfterFunc(ctx, l.hangUp)()
	if err := l.send(request); err != nil {
		return "", err
	}
	reply, err := l.receive()
	if err != nil {
		return "", err
	}
	return string(reply[1:]), nil
}
