package status

import (
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf16"
)

// shown is how many of a group's operations are printed, besides those that a thread waits for.
const shown = 5

func ranks(numbers []int) string {
	list := strings.ReplaceAll(strings.Trim(fmt.Sprint(numbers), "[]"), " ", ", ")
	if len(numbers) == 1 {
		return "rank " + list
	}
	return "ranks " + list
}

func duration(seconds float64) time.Duration {
	return time.Duration(seconds * float64(time.Second)).Round(100 * time.Millisecond)
}

// printJSON also escapes what JSON allows but a terminal would act on, such as U+009B.
func printJSON(w io.Writer, jobs []Job) error {
	text, err := json.MarshalIndent(map[string]any{"jobs": jobs}, "", "  ")
	if err != nil {
		return err
	}
	var plain strings.Builder
	for _, r := range string(text) {
		if r == '\n' || unicode.IsPrint(r) {
			plain.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&plain, `\u%04x`, unit)
		}
	}
	_, err = fmt.Fprintln(w, plain.String())
	return err
}

// print relies on the library, which quotes the keys and names in its texts.
func (job *Job) print(w io.Writer) {
	fmt.Fprintf(w, "Job of %d processes\n", len(job.Ranks))
	var failures []string
	for _, rank := range job.Ranks {
		rank.print(w)
		for _, group := range rank.Groups {
			if group.Failure != "" && !slices.Contains(failures, group.Failure) {
				failures = append(failures, group.Failure)
			}
		}
	}
	for _, failure := range failures {
		fmt.Fprintf(w, "Failed: %s\n", failure)
	}
	for _, cycle := range job.Cycles {
		title := "Possible deadlock"
		if cycle.Certain {
			title = "Deadlock"
		}
		fmt.Fprintf(w, "%s:\n  %s\n", title, strings.Join(cycle.Waits, "\n  "))
	}
	if len(job.Culprits) > 0 {
		fmt.Fprintf(w, "Held up by %s.\n", ranks(job.Culprits))
	}
}

func (rank *Rank) print(w io.Writer) {
	fmt.Fprintf(w, "  rank %d", rank.Rank)
	if rank.PID != 0 {
		fmt.Fprintf(w, " (pid %d)", rank.PID)
	}
	fmt.Fprintf(w, ": %s", rank.State)
	switch rank.State {
	case frozen:
		fmt.Fprintf(w, " for %v", duration(rank.Silent))
	case waiting:
		fmt.Fprintf(w, " for %s", ranks(rank.WaitsFor))
	}
	if len(rank.HoldsUp) > 0 {
		fmt.Fprintf(w, ", holds up %s", ranks(rank.HoldsUp))
	}
	fmt.Fprintln(w)
	for _, group := range rank.Groups {
		printed := 0
		for i, op := range group.Operations {
			if i < shown || op.Thread {
				fmt.Fprintf(w, "    %7v  group %q: %s (%s)%s\n", duration(op.Age), group.Name, op.Name, op.Arguments, op.remarks())
				printed++
			}
		}
		if group.Pending > printed {
			fmt.Fprintf(w, "             group %q: %d more\n", group.Name, group.Pending-printed)
		}
	}
}

func (op *Operation) remarks() (text string) {
	if op.Thread {
		text += "; a thread waits"
	}
	if op.Stream {
		text += "; a stream waits"
	}
	if len(op.Unsubmitted) > 0 {
		text += "; not submitted by " + ranks(op.Unsubmitted)
	}
	if len(op.Unready) > 0 {
		text += "; not yet started by " + ranks(op.Unready)
	}
	return text
}
