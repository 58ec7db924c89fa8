package shm

import (
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

func TestRegionLastsUntilItsLastHolder(t *testing.T) {
	const name, size = "region-test", 1 << 20
	file, err := Create(name, size)
	if err != nil {
		t.Fatal(err)
	}
	var regions [2]*Region
	for i := range regions {
		if regions[i], err = Map(file, size); err != nil {
			t.Fatal(err)
		}
	}
	if err := file.Close(); err != nil {
		t.Fatal(err)
	}
	regions[0].Bytes[size-1] = 7
	if got := *(*byte)(regions[1].At(size - 1)); got != 7 {
		t.Errorf("the other mapping reads %d", got)
	}
	regions[0].Hold()
	for i, region := range []*Region{regions[0], regions[1], regions[0]} {
		region.Release()
		maps, err := os.ReadFile("/proc/self/maps")
		if got := strings.Count(string(maps), name); err != nil || got != 2-i {
			t.Errorf("%d mappings after %d releases (%v)", got, i+1, err)
		}
	}
}

// The sleeps have no practical limit, so a lost wake-up ends in the test's timeout.
func TestBellLosesNoWakeUp(t *testing.T) {
	const players, passes = 3, 3000
	var bell Bell
	var ball atomic.Int32
	var group sync.WaitGroup
	for player := range int32(players) {
		group.Go(func() {
			for mine := player; mine < passes; mine += players {
				for token := bell.Listen(); ball.Load() != mine; token = bell.Listen() {
					bell.Sleep(token, time.Hour)
				}
				ball.Add(1)
				bell.Ring()
			}
		})
	}
	group.Wait()
	if got := ball.Load(); got != passes {
		t.Errorf("%d passes, want %d", got, passes)
	}
}
