// Package size reads and writes numbers of bytes as people type them. It imports nothing from the project.
package size

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
)

const prefixes = "KMGT"

// Parse takes every prefix as a power of 1024, as nccl-tests does.
func Parse(text string, least, most int) (int, error) {
	syntax := regexp.MustCompile(`^(\d+(?:\.\d+)?)\s*(?:([` + prefixes + `])I?)?B?$`)
	parts := syntax.FindStringSubmatch(strings.ToUpper(strings.TrimSpace(text)))
	if parts == nil {
		return 0, fmt.Errorf("%q is not a size such as 1000, 4K or 1.5MiB", text)
	}
	bytes, _ := strconv.ParseFloat(parts[1], 64) // Too many digits give infinity.
	if parts[2] != "" {
		bytes = math.Ldexp(bytes, 10*(1+strings.Index(prefixes, parts[2])))
	}
	if bytes < float64(least) || bytes > float64(most) {
		return 0, fmt.Errorf("%q is not from %s to %s", text, Format(least), Format(most))
	}
	return int(bytes), nil
}

// Format rounds to four digits.
func Format(bytes int) string {
	size, unit := float64(bytes), "B"
	for _, prefix := range prefixes {
		if size >= 1024 {
			size, unit = size/1024, string(prefix)+"iB"
		}
	}
	return fmt.Sprintf("%.4g %s", size, unit)
}
