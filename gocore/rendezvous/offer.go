package rendezvous

import (
	"bytes"
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// The limits of one Offer.
const (
	MaxData  = 64 << 10
	MaxFiles = 4
)

// An Offer is what one rank gives to all in an Exchange.
type Offer struct {
	Data  []byte
	Files []*os.File
}

// clone checks the limits and returns an offer that shares nothing with o.
func (o Offer) clone() (Offer, error) {
	if len(o.Data) > MaxData || len(o.Files) > MaxFiles {
		return Offer{}, fmt.Errorf("an offer of %d bytes and %d files is over the limit of %d and %d",
			len(o.Data), len(o.Files), MaxData, MaxFiles)
	}
	clone := Offer{Data: bytes.Clone(o.Data)}
	for i, file := range o.Files {
		dup, err := duplicate(file)
		if err != nil {
			clone.close()
			return Offer{}, fmt.Errorf("offering file %d: %w", i, err)
		}
		clone.Files = append(clone.Files, dup)
	}
	return clone, nil
}

func (o Offer) close() { CloseFiles(o.Files) }

// CloseFiles closes the files of an Offer. None has data of its own to flush.
func CloseFiles(files []*os.File) {
	for _, file := range files {
		_ = file.Close()
	}
}

// duplicate avoids file.Fd, which can put the caller's file into blocking mode.
func duplicate(file *os.File) (*os.File, error) {
	raw, err := file.SyscallConn()
	if err != nil {
		return nil, err
	}
	var dup int
	controlErr := raw.Control(func(fd uintptr) {
		dup, err = unix.FcntlInt(fd, unix.F_DUPFD_CLOEXEC, 0)
	})
	if err := errors.Join(controlErr, err); err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(dup), file.Name()), nil
}
