package bench

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"

	"dfccl/gocore/call"
)

const prefixes = "KMGT"

// parseSize takes every prefix as a power of 1024, as nccl-tests does.
func parseSize(text string) (int, error) {
	syntax := regexp.MustCompile(`^(\d+(?:\.\d+)?)\s*(?:([` + prefixes + `])I?)?B?$`)
	parts := syntax.FindStringSubmatch(strings.ToUpper(strings.TrimSpace(text)))
	if parts == nil {
		return 0, fmt.Errorf("%q is not a size such as 1000, 4K or 1.5MiB", text)
	}
	bytes, _ := strconv.ParseFloat(parts[1], 64) // Too many digits give infinity.
	if parts[2] != "" {
		bytes = math.Ldexp(bytes, 10*(1+strings.Index(prefixes, parts[2])))
	}
	if bytes < 1 || bytes > call.MaxBytes {
		return 0, fmt.Errorf("%q is not from 1 B to %s", text, formatSize(call.MaxBytes))
	}
	return int(bytes), nil
}

func formatSize(bytes int) string {
	size, unit := float64(bytes), "B"
	for _, prefix := range prefixes {
		if size >= 1024 {
			size, unit = size/1024, string(prefix)+"iB"
		}
	}
	return fmt.Sprintf("%.4g %s", size, unit)
}
