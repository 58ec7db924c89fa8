package wire

import (
	"crypto/rand"
	"encoding/binary"
	"net/netip"
	"os"
)

const secretSize = 32

// A Card says how to reach a node. Whoever holds the cards of two nodes can pass for
// either to the other, so cards travel only through the job's rendezvous.
type Card struct {
	ID        uint64           `json:"id,string"`
	Host      string           `json:"host"`
	Addresses []netip.AddrPort `json:"addresses"`
	Protocol  string           `json:"protocol"`
	Fabric    bool             `json:"fabric,omitempty"`
	Secret    []byte           `json:"secret"`
}

func newCard(config Config) Card {
	random := make([]byte, 8+secretSize)
	rand.Read(random)
	host, err := os.Hostname()
	if err != nil {
		host = "unnamed"
	}
	return Card{
		ID: binary.LittleEndian.Uint64(random), Secret: random[8:],
		Host: host, Protocol: config.Protocol, Fabric: config.Fabric != nil,
	}
}

// String leaves the secret out.
func (c Card) String() string {
	if len(c.Addresses) == 0 {
		return "host " + c.Host
	}
	return "host " + c.Host + " (" + c.Addresses[0].String() + ")"
}
