package roll

import (
	"encoding/binary"
	"io"
	"net"
	"strconv"
	"time"
)

// AtStore pins the note in the TCPStore of torchrun's first agent.
func AtStore(job Job, host string, port int) Desk {
	address := net.JoinHostPort(host, strconv.Itoa(port))
	return &boardDesk{job, "torchrun's store " + address, host, func() board { return &store{address: address} }}
}

// A request is a byte, then strings that each follow a 64-bit length, in the server's byte order.
const (
	storeValidate   = 0
	storeSet        = 1
	storeCompareSet = 2
	storeDelete     = 8
	storeMagic      = 0x3c85f7ce
)

// A store's failures are all worth another try, on a new connection.
type store struct {
	address string
	conn    net.Conn
}

// pin reads the note back, since a set has no reply.
func (s *store) pin(key, note string) error {
	if err := s.send(storeSet, key, note); err != nil {
		return err
	}
	_, err := s.read(key)
	return err
}

// read is a compare-and-set that changes nothing. For a missing key that returns the
// expected value, where a get would break the connection.
func (s *store) read(key string) (string, error) {
	const none = "-"
	if err := s.send(storeCompareSet, key, none, none); err != nil {
		return "", err
	}
	size, err := s.number()
	if err != nil {
		return "", err
	}
	if size > maxNote {
		return "", s.check(errGarbage)
	}
	note := make([]byte, size)
	if _, err := io.ReadFull(s.conn, note); err != nil || string(note) == none {
		return "", s.check(err)
	}
	return string(note), nil
}

func (s *store) unpin(key string) {
	if s.conn != nil && s.send(storeDelete, key) == nil {
		_, _ = s.number()
	}
}

func (s *store) close() {
	if s.conn != nil {
		_ = s.conn.Close()
		s.conn = nil
	}
}

func (s *store) send(kind byte, words ...string) (err error) {
	var request []byte
	if s.conn == nil {
		if s.conn, err = net.DialTimeout("tcp", s.address, handshakeTime); err != nil {
			return notYet{err}
		}
		request = binary.NativeEndian.AppendUint32([]byte{storeValidate}, storeMagic)
	}
	request = append(request, kind)
	for _, word := range words {
		request = append(binary.NativeEndian.AppendUint64(request, uint64(len(word))), word...)
	}
	_ = s.conn.SetDeadline(time.Now().Add(handshakeTime))
	_, err = s.conn.Write(request)
	return s.check(err)
}

func (s *store) number() (n uint64, err error) {
	err = binary.Read(s.conn, binary.NativeEndian, &n)
	return n, s.check(err)
}

func (s *store) check(err error) error {
	if err == nil {
		return nil
	}
	s.close()
	return notYet{err}
}
