package wire

import "net/netip"

// Addresses returns those that a node with this configuration would use, the best first.
func Addresses(config Config) ([]netip.Addr, error) {
	nics, err := findNICs(config)
	addresses := make([]netip.Addr, len(nics))
	for i, c := range nics {
		addresses[i] = c.prefix.Addr()
	}
	return addresses, err
}
