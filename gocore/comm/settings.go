package comm

import (
	"math"
	"os"
	"strconv"
	"strings"
	"time"

	"dfccl/gocore/call"
	"dfccl/gocore/fault"
	"dfccl/gocore/share"
	"dfccl/gocore/size"
)

// DefaultTimeout bounds start-up and each operation.
const DefaultTimeout = 10 * time.Minute

// Forever is the longest timeout.
const Forever = 100 * 365 * 24 * time.Hour

// Settings are what the environment can change. docs/settings.md lists them.
type Settings struct {
	Timeout     time.Duration
	Raise       bool
	ThroughHost bool
	ShareLimit  int
	Trace       string // The directory for the timeline of a failure, or "".

	supervised bool
	hold       bool // A stream that waits for a failed operation stays held until the program aborts.
}

// supervise changes the defaults to those of Config.Supervised.
func (s *Settings) supervise(getenv func(string) string) {
	unset := func(name string) bool { return strings.TrimSpace(getenv(name)) == "" }
	s.supervised = true
	if s.hold = unset("DFCCL_ON_ERROR"); unset("DFCCL_TIMEOUT") {
		s.Timeout = Forever
	}
}

// ReadSettings parses the environment.
func ReadSettings(getenv func(string) string) (s Settings, err error) {
	read := func(name string) string { return strings.ToLower(strings.TrimSpace(getenv(name))) }
	either := func(name, no, yes string) (bool, error) {
		value := read(name)
		if value != "" && value != no && value != yes {
			return false, fault.New(fault.Invalid, "%s is %q, and must be %s or %s", name, getenv(name), no, yes)
		}
		return value == yes, nil
	}
	if s.Raise, err = either("DFCCL_ON_ERROR", "exit", "raise"); err != nil {
		return s, err
	}
	if s.ThroughHost, err = either("DFCCL_GPU_PATH", "auto", "host"); err != nil {
		return s, err
	}
	switch s.Trace = strings.TrimSpace(getenv("DFCCL_TRACE")); {
	case s.Trace == "":
		s.Trace = os.TempDir()
	case strings.EqualFold(s.Trace, "off"):
		s.Trace = ""
	default:
		if info, err := os.Stat(s.Trace); err != nil || !info.IsDir() {
			return s, fault.New(fault.Invalid, "DFCCL_TRACE is %q, and must be off or a directory that exists", getenv("DFCCL_TRACE"))
		}
	}

	s.ShareLimit = share.DefaultLimit
	if text := getenv("DFCCL_SHARE_LIMIT"); strings.TrimSpace(text) != "" {
		if s.ShareLimit, err = size.Parse(text, 0, call.MaxBytes); err != nil {
			return s, fault.New(fault.Invalid, "DFCCL_SHARE_LIMIT: %v", err)
		}
	}
	s.Timeout = DefaultTimeout
	if text := strings.ReplaceAll(read("DFCCL_TIMEOUT"), " ", ""); text != "" {
		if seconds, notNumber := strconv.ParseFloat(text, 64); notNumber == nil {
			s.Timeout = Seconds(seconds)
		} else {
			s.Timeout, err = time.ParseDuration(text)
		}
		if err != nil || s.Timeout <= 0 {
			return s, fault.New(fault.Invalid,
				"DFCCL_TIMEOUT is %q, and must be a positive number of seconds or a duration such as 90s, 30m or 2h",
				getenv("DFCCL_TIMEOUT"))
		}
	}
	return s, nil
}

// Seconds converts a timeout. Infinity gives Forever, and NaN a negative time.
func Seconds(seconds float64) time.Duration {
	if math.IsNaN(seconds) || seconds < 0 {
		return -1
	}
	return time.Duration(math.Ceil(min(seconds, Forever.Seconds()) * float64(time.Second)))
}
