package crew_test

import (
	"errors"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"dfccl/gocore/cli/crew"
)

const asRank = "as-rank"

func TestMain(m *testing.M) {
	if os.Args[len(os.Args)-1] != asRank {
		os.Exit(m.Run())
	}
	r, err := crew.Serve[string, int]()
	if err != nil {
		panic(err)
	}
	r.Report(os.Getpid())
	switch r.Orders {
	case "chat":
		_, _ = os.Stdout.WriteString("a banner\n{}\n")
	case "fail":
		r.Fail(errors.New("the cause"))
	case "crash":
		os.Exit(3)
	case "complain":
		<-r.Context.Done()
		r.Fail(errors.New("a consequence"))
	case "linger":
		time.Sleep(time.Hour)
	case "freeze":
		_ = unix.Kill(os.Getpid(), unix.SIGSTOP)
		time.Sleep(time.Hour)
	}
}

func run(t *testing.T, orders ...string) (pids map[int]int, _ error) {
	t.Helper()
	pids = map[int]int{}
	err := crew.Run(t.Context(), []string{os.Args[0], asRank}, orders, func(rank, pid int) { pids[rank] = pid })
	for _, pid := range pids {
		assert.ErrorIs(t, unix.Kill(pid, 0), unix.ESRCH)
	}
	return pids, err
}

func TestStrayOutputIsNoFailure(t *testing.T) {
	pids, err := run(t, "finish", "chat")
	require.NoError(t, err)
	assert.Len(t, pids, 2)
}

func TestFirstCauseIsTheResult(t *testing.T) {
	_, err := run(t, "complain", "fail", "complain")
	assert.EqualError(t, err, "rank 1: the cause")
}

func TestCrashEndsEvenStubbornRanks(t *testing.T) {
	_, err := run(t, "linger", "freeze", "crash")
	require.Error(t, err)
	assert.Regexp(t, `^rank 2: process \d+ ended: exit status 3$`, err.Error())
}

func TestMissingCommand(t *testing.T) {
	err := crew.Run(t.Context(), []string{t.TempDir() + "/missing"}, []string{""}, func(int, int) {})
	assert.ErrorIs(t, err, os.ErrNotExist)
}
