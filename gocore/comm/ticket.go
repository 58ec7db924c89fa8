package comm

import (
	"strings"

	"dfccl/gocore/roll"
	"dfccl/gocore/wire"
)

// NewTicket returns a rendezvous for one communicator, whose ranks may be on any hosts.
func NewTicket(getenv func(string) string) (string, error) {
	if address := strings.TrimSpace(getenv("NCCL_COMM_ID")); address != "" {
		return "tcp://" + address, nil
	}
	addresses, err := wire.Addresses(wire.Config{Interfaces: getenv("NCCL_SOCKET_IFNAME"), Family: getenv("NCCL_SOCKET_FAMILY")})
	if err != nil {
		return "", err
	}
	return roll.IssueTicket(addresses)
}
