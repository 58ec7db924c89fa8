package simulator

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"dfccl/gocore/simulate"
	"dfccl/gocore/simulate/drive"
)

// Run writes the report to out, and tells progress how far a long run has come. The
// report holds no times, so that a seed fixes all of it.
func (s *Simulation) Run(ctx context.Context, out, progress io.Writer) error {
	var done atomic.Int64
	stop := s.narrate(progress, &done)
	r, err := s.measure(ctx, &done)
	stop()
	if err != nil {
		return err
	}
	if s.json {
		err = r.writeJSON(out)
	} else {
		_, err = io.WriteString(out, r.text())
	}
	if err != nil {
		return err
	}
	if last := r.Results[len(r.Results)-1]; last.Model == dfccl && last.Deadlocked > 0 && s.waits == drive.AtEnd {
		return errors.New("the scheduler deadlocked with no wait to blame, which is a bug in dfccl")
	}
	return nil
}

func (s *Simulation) measure(ctx context.Context, done *atomic.Int64) (*report, error) {
	models := map[string]simulate.Model{
		singleQueue: {Resident: 1}, resource: {Resident: s.resident}, synchronisation: {Syncs: true},
	}
	cluster := drive.New(s.workload, s.waits)
	defer cluster.Close()

	r, round := s.newReport(&cluster.Totals), make(simulate.Round, s.workload.Ranks())
	for number := 1; number <= s.rounds; number++ {
		for rank := range round {
			if ctx.Err() != nil {
				return nil, context.Cause(ctx)
			}
			round[rank] = s.workload.Program(s.chance, number, rank, round[rank])
		}
		for _, result := range r.Results {
			if model, ok := models[result.Model]; ok {
				cycle := s.workload.Deadlock(model, round)
				result.count(number, cycle != nil, cycle)
				continue
			}
			deadlocked, err := cluster.Run(ctx, round, s.chance.Stream(number, simulate.MaxRanks))
			if ctx.Err() != nil {
				return nil, context.Cause(ctx)
			} else if err != nil {
				return nil, fmt.Errorf("round %d: %w", number, err)
			}
			result.count(number, deadlocked, nil)
		}
		done.Add(1)
	}
	return r, nil
}

// narrate has a goroutine of its own, because one round can take longer than the period.
func (s *Simulation) narrate(progress io.Writer, done *atomic.Int64) (stop func()) {
	var narrator sync.WaitGroup
	began, ticker, over := time.Now(), time.NewTicker(5*time.Second), make(chan struct{})
	narrator.Go(func() {
		for {
			select {
			case <-over:
				return
			case <-ticker.C:
			}
			rounds, left := done.Load(), ""
			if rounds > 0 {
				each := time.Since(began) / time.Duration(rounds)
				left = fmt.Sprintf(", about %v to go", (each * time.Duration(int64(s.rounds)-rounds)).Round(time.Second))
			}
			fmt.Fprintf(progress, "%d of %d rounds done%s\n", rounds, s.rounds, left)
		}
	})
	return func() { ticker.Stop(); close(over); narrator.Wait() }
}
