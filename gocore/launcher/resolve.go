package launcher

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"dfccl/gocore/rendezvous"
	"dfccl/gocore/roll"
)

// Unset stands for a rank or size that the caller did not give.
const Unset = -1

// ErrNoLauncher means that neither the arguments nor the environment give a rank and a size.
var ErrNoLauncher = errors.New("no launcher found: start the program with torchrun, mpirun or srun; " +
	"or pass rank, size and rendezvous; or set RANK, WORLD_SIZE and DFCCL_RENDEZVOUS")

// A Place is a process's position in its job. A job of size 1 may have no Address.
type Place struct {
	Rank, Size, LocalRank int
	// Address is for the ranks of one host. Where there is a Desk, it may be empty.
	Address rendezvous.Address
	// Desk is nil for a job on one host. A job that has one may still turn out to be.
	Desk roll.Desk
	// Spread quotes the variables which show that the job spans hosts, if any do.
	Spread string
}

// Resolve completes the caller's arguments from the innermost launcher's variables.
//
// where, or else DFCCL_RENDEZVOUS, overrides the address: an absolute path is a
// directory that a host's ranks share, tcp://HOST:PORT is where rank 0 holds the roll
// call, a ticket leads to its issuer, and anything else is a name. A caller that gives
// rank, size and a directory vouches that the ranks share a host, as containers do
// that a launcher counts as separate hosts.
func Resolve(rank, size int, where string, getenv func(string) string) (Place, error) {
	env := environ(func(name string) string { return strings.TrimSpace(getenv(name)) })
	found := detect(env)
	where = cmp.Or(strings.TrimSpace(where), env("DFCCL_RENDEZVOUS"))
	vouched := rank != Unset && size != Unset && filepath.IsAbs(where)

	rank, size, err := rankAndSize(rank, size, found, env)
	if err != nil {
		return Place{}, err
	}
	place := Place{Rank: rank, Size: size, LocalRank: Unset}
	job := ""
	var ours []launcher
	for _, l := range found {
		// A launcher with other numbers describes some other group: the one around it.
		if !env.is(l.size, size) {
			continue
		}
		ours = append(ours, l)
		if place.LocalRank == Unset && env.is(l.rank, rank) {
			if place.LocalRank, err = env.number(l.localRank, 0, Unset); err != nil {
				return Place{}, err
			}
		}
		job = cmp.Or(job, l.job(env))
	}
	if strings.HasPrefix(where, roll.TicketScheme) {
		if place.Desk, err = roll.AtTicket(roll.Job{Secret: env("DFCCL_SECRET")}, where); err != nil {
			return Place{}, err
		}
		// The ticket is secret, and an address shows in messages.
		if where = env("DFCCL_RENDEZVOUS"); !filepath.IsAbs(where) {
			where = ""
		}
	} else if !vouched {
		if place.Desk, place.Spread, err = findDesk(where, ours, found, env, size); err != nil {
			return Place{}, err
		}
	}
	if place.LocalRank == Unset {
		place.LocalRank = rank
	}
	place.Address, err = address(where, cmp.Or(job, spawnedJob(found, env)), size)
	if err != nil && place.Desk == nil {
		return Place{}, err
	}
	return place, nil
}

func rankAndSize(rank, size int, found []launcher, env environ) (int, int, error) {
	if rank == Unset && size == 1 {
		rank = 0
	}
	rankSource, sizeSource := "rank ", "size "
	var err error
	if size == Unset && len(found) > 0 {
		sizeSource = found[0].size + "="
		if size, err = env.number(found[0].size, 1, Unset); err != nil {
			return 0, 0, err
		}
	}
	if rank == Unset && len(found) > 0 {
		rankSource = found[0].rank + "="
		if rank, err = env.number(found[0].rank, 0, Unset); err != nil {
			return 0, 0, err
		}
	}
	switch {
	case size != Unset && size < 1:
		return 0, 0, fmt.Errorf("size %d is not at least 1", size)
	case rank == Unset || size == Unset:
		return 0, 0, ErrNoLauncher
	case rank < 0 || rank >= size:
		return 0, 0, fmt.Errorf("%s%d is out of range for %s%d", rankSource, rank, sizeSource, size)
	}
	return rank, size, nil
}

// spawnedJob names a group that the program started by itself, as
// torch.multiprocessing.spawn does, perhaps from within a launcher's task.
func spawnedJob(found []launcher, env environ) string {
	job := torchJob(env)
	for _, l := range found {
		job = cmp.Or(job, l.job(env))
	}
	return job
}

func address(where, job string, size int) (rendezvous.Address, error) {
	switch {
	case filepath.IsAbs(where):
		return rendezvous.Address{Dir: where, Name: job}, nil
	case where == "" && job == "" && size > 1:
		return rendezvous.Address{}, errors.New("the ranks have nowhere to meet: pass rendezvous, or " +
			"set DFCCL_RENDEZVOUS, to a name that is unique to this job or to a shared directory")
	default:
		return rendezvous.Address{Name: cmp.Or(where, job)}, nil
	}
}
