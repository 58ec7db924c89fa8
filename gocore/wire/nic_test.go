package wire

import (
	"fmt"
	"net/netip"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestChoose(t *testing.T) {
	var all []nic
	for _, c := range [][2]string{
		{"lo", "127.0.0.1/8"}, {"lo", "::1/128"}, {"docker0", "172.17.0.1/16"},
		{"eth0", "fe80::1/64"}, {"eth0", "fd00::1/64"}, {"eth0", "10.0.0.1/24"},
		{"eth1", "10.0.1.1/24"}, {"eth10", "10.0.2.1/24"}, {"eth10", "10.0.2.2/24"},
	} {
		all = append(all, nic{c[0], netip.MustParsePrefix(c[1])})
	}
	const ordinary = "[eth0 10.0.0.1 eth1 10.0.1.1 eth10 10.0.2.1]"
	for _, c := range []struct{ names, family, source, want string }{
		{"", "", "", ordinary},
		{"", "", "127.0.1.1", ordinary},
		{"", "", "10.0.2.2", "[eth10 10.0.2.2]"},
		{"", "", "172.17.0.1", "[docker0 172.17.0.1]"},
		{"", "", "fd00::1", "[eth0 fd00::1]"},
		{"", "AF_INET6", "10.0.0.1", "[eth0 fd00::1]"},
		{"", "AF_INET6", "10.0.1.1", "[eth0 fd00::1]"},
		{"eth", "", "", ordinary},
		{"eth1", "", "10.0.2.1", "[eth10 10.0.2.1 eth1 10.0.1.1]"},
		{"=eth1", "", "10.0.0.1", "[eth1 10.0.1.1]"},
		{" = eth1 , lo ", "", "", "[lo 127.0.0.1 eth1 10.0.1.1]"},
		{"^lo, docker", " AF_INET ", "", ordinary},
		{"^=lo,docker,eth1,eth0", "", "", "[docker0 172.17.0.1 eth10 10.0.2.1]"},
		{"ib", "", "", `no network interface fits NCCL_SOCKET_IFNAME="ib"`},
		{"eth1", "AF_INET6", "", "no network interface fits"},
		{"", "inet", "", "must be AF_INET or AF_INET6"},
	} {
		source, _ := netip.ParseAddr(c.source)
		if chosen, err := choose(all, c.names, c.family, source); err != nil {
			assert.ErrorContains(t, err, c.want, "%+v", c)
		} else {
			assert.Equal(t, c.want, fmt.Sprint(chosen), "%+v", c)
		}
	}
	chosen, err := choose(all[:2], "", "", netip.Addr{})
	require.NoError(t, err)
	assert.Equal(t, all[:1], chosen)
}

func TestSourceToward(t *testing.T) {
	for _, host := range []string{"127.0.0.1", "127.0.0.1:29500"} {
		assert.Equal(t, "127.0.0.1", sourceToward(host).String())
	}
	assert.False(t, sourceToward("").IsValid())
}

func TestPairSpreadsOverASharedSubnet(t *testing.T) {
	local := []nic{{"a", netip.MustParsePrefix("10.0.0.1/24")}, {"b", netip.MustParsePrefix("10.0.0.2/24")}}
	to, from := netip.MustParseAddrPort, netip.MustParseAddr
	assert.Equal(t, []route{
		{from: from("10.0.0.2"), to: to("10.0.0.3:1")}, {from: from("10.0.0.1"), to: to("10.0.0.4:1")}, {to: to("10.9.0.1:1")},
	}, pair(local, []netip.AddrPort{to("10.9.0.1:1"), to("10.0.0.3:1"), to("10.0.0.4:1")}))
}
