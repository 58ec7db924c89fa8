package roll

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"
)

// A board is a launcher's table of short strings. It connects at first use. Its calls
// block, and come one at a time. Keys and notes have no spaces or equals signs.
type board interface {
	// pin replaces what a process that died left under key.
	pin(key, note string) error
	// read returns "" if there is no note.
	read(key string) (string, error)
	unpin(key string)
	close()
}

// A Bulletin is a program's own way to reach every rank. It pins a note under a key. Given no
// note, it returns what is pinned there, or "".
type Bulletin func(key, note string) (string, error)

// AtBulletin pins the note through the program.
func AtBulletin(job Job, bulletin Bulletin) Desk {
	return &boardDesk{job, "the program's bulletin", "", func() board { return bulletin }}
}

func (b Bulletin) pin(key, note string) error {
	_, err := b(key, note)
	return err
}

func (b Bulletin) read(key string) (string, error) { return b(key, "") }
func (Bulletin) unpin(string)                      {}
func (Bulletin) close()                            {}

// A boardDesk has the hub take any port, and pin "token,port,address,address...".
// A note that outlives its hub leads nowhere, and members read on until it is replaced.
type boardDesk struct {
	of         Job
	name, host string
	newBoard   func() board
}

func (d boardDesk) Host() string   { return d.host }
func (d boardDesk) String() string { return d.name }
func (d boardDesk) job() Job       { return d.of }

func (d boardDesk) open(label string) venue {
	idle := make(chan struct{})
	close(idle)
	return &boardVenue{board: d.newBoard(), host: d.host, key: fmt.Sprintf("dfccl-%.12x", digest("note", label)), idle: idle}
}

type boardVenue struct {
	board     board
	host, key string
	pinned    bool
	idle      chan struct{} // Closed when the latest request has ended.
}

// ask never interrupts a request, whose reply would then go to the launcher's next
// client. If ctx ends and the launcher is slow, the request ends by itself later.
func (v *boardVenue) ask(ctx context.Context, request func() (string, error)) (string, error) {
	var reply string
	var err error
	previous, done := v.idle, make(chan struct{})
	v.idle = done
	go func() {
		defer close(done)
		<-previous
		reply, err = request()
	}()
	select {
	case <-done:
		return reply, err
	case <-ctx.Done():
	}
	select {
	case <-done:
		return reply, err
	case <-time.After(lastWords):
		return "", fmt.Errorf("the launcher does not answer: %w", context.Cause(ctx))
	}
}

func (v *boardVenue) listen(ctx context.Context, rival func() bool) (net.Listener, string, error) {
	if rival() {
		return nil, "", errTaken
	}
	listener, err := net.Listen("tcp", ":0")
	if err != nil {
		return nil, "", err
	}
	token := rand.Text()
	note := writeNote(token, listener.Addr().(*net.TCPAddr).Port, ownAddresses())
	v.pinned = true
	for wait := new(backoff); ; {
		_, err := v.ask(ctx, func() (string, error) { return "", v.board.pin(v.key, note) })
		if err == nil {
			return listener, token, nil
		}
		if _, again := errors.AsType[notYet](err); again {
			if pause(ctx, wait.next()) {
				continue
			}
			err = fmt.Errorf("%w: %w", err, context.Cause(ctx))
		}
		_ = listener.Close()
		return nil, "", err
	}
}

func (v *boardVenue) find(ctx context.Context) (addresses []string, token string, _ error) {
	note, err := v.ask(ctx, func() (string, error) { return v.board.read(v.key) })
	words := strings.Split(note, ",")
	if err != nil || len(words) < 3 {
		return nil, "", err
	}
	hosts := words[2:]
	if v.host != "" {
		hosts = slices.Insert(hosts, 0, v.host)
	}
	for _, host := range hosts {
		addresses = append(addresses, net.JoinHostPort(host, words[1]))
	}
	return addresses, words[0], nil
}

func (v *boardVenue) close(ctx context.Context) {
	_, _ = v.ask(ctx, func() (string, error) {
		if v.pinned {
			v.board.unpin(v.key)
		}
		v.board.close()
		return "", nil
	})
}

// Hydra takes values of up to 1,024 bytes.
const maxNote = 512

func writeNote(token string, port int, hosts []string) string {
	note := fmt.Sprint(token, ",", port)
	for _, host := range hosts {
		if len(note)+1+len(host) <= maxNote {
			note += "," + host
		}
	}
	return note
}

// ownAddresses puts IPv4 first, and has loopback only for want of anything else.
func ownAddresses() []string {
	var v4, v6 []string
	interfaces, _ := net.Interfaces()
	for _, nic := range interfaces {
		if nic.Flags&net.FlagUp == 0 {
			continue
		}
		addresses, _ := nic.Addrs()
		for _, address := range addresses {
			switch a, ok := address.(*net.IPNet); {
			case !ok || a.IP.IsLoopback():
			case a.IP.To4() != nil:
				v4 = append(v4, a.IP.String())
			case a.IP.IsGlobalUnicast():
				v6 = append(v6, a.IP.String())
			}
		}
	}
	if len(v4)+len(v6) == 0 {
		return []string{"127.0.0.1"}
	}
	return append(v4, v6...)
}
