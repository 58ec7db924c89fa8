package roll

import (
	"fmt"
	"io"
	"net"
	"strings"
)

// linger relays one client to the PMIx server at uri, "name;tcp4://address:port", and
// returns the URI for that client. The server never sees it hang up, which it would count
// against open fences, and at times against all later ones, such as MPI_Init's.
//
// The connection to the server lasts as long as the process. The caller closes the listener.
func linger(uri string) (string, net.Listener, error) {
	name, address, _ := strings.Cut(uri, ";")
	network, address, ok := strings.Cut(address, "://")
	if !ok {
		return "", nil, fmt.Errorf("cannot read the server's address %q", uri)
	}
	listener, err := net.Listen("tcp4", "127.0.0.1:0")
	if err != nil {
		return "", nil, err
	}
	server, err := net.DialTimeout(network, address, handshakeTime)
	if err != nil {
		_ = listener.Close()
		return "", nil, err
	}
	go func() {
		client, err := listener.Accept()
		if err != nil {
			_ = server.Close()
			return
		}
		// The wrappers keep Copy from splicing, which would hold a pipe too.
		go func() {
			_, _ = io.Copy(struct{ io.Writer }{server}, struct{ io.Reader }{client})
			_ = client.Close()
		}()
		_, _ = io.Copy(struct{ io.Writer }{client}, struct{ io.Reader }{server})
		_ = client.Close()
		_, _ = io.Copy(io.Discard, server)
		_ = server.Close()
	}()
	return fmt.Sprintf("%s;tcp4://%v", name, listener.Addr()), listener, nil
}
