package simulator

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"unicode"

	"dfccl/gocore/simulate"
)

// parseWhole also takes 1e4 and 10_000.
func parseWhole(text string) (int, error) {
	text = strings.TrimSpace(text)
	value, err := strconv.ParseFloat(text, 64)
	switch {
	case text == "":
		return 0, errors.New("a number is missing")
	case err != nil && !errors.Is(err, strconv.ErrRange), value != math.Trunc(value):
		return 0, fmt.Errorf("%q is not a whole number", text)
	case math.Abs(value) > math.MaxInt32:
		return 0, fmt.Errorf("%s is out of range", text)
	}
	return int(value), nil
}

func parseWithin(text string, least, most int) (int, error) {
	value, err := parseWhole(text)
	if err == nil && (value < least || value > most) {
		err = fmt.Errorf("%d is not from %d to %d", value, least, most)
	}
	return value, err
}

// split cuts at each of separators, and at spaces between two items. It keeps an empty
// item, so that a doubled or dangling separator is noticed.
func split(text, separators string) (items []string) {
	for _, separator := range separators {
		text = strings.ReplaceAll(text, string(separator), ",")
	}
	for part := range strings.SplitSeq(text, ",") {
		if fields := strings.Fields(part); len(fields) > 0 {
			items = append(items, fields...)
		} else {
			items = append(items, "")
		}
	}
	return items
}

func parseList(text, separators string, least, most int) ([]int, error) {
	var values []int
	for _, item := range split(text, separators) {
		value, err := parseWithin(item, least, most)
		if err != nil {
			return nil, err
		}
		values = append(values, value)
	}
	return values, nil
}

func parseGrid(text string) (simulate.Grid, error) {
	const separators = "xX×*"
	if len(split(text, separators)) != 3 {
		return simulate.Grid{}, errors.New("a grid is three degrees, tensor x data x pipeline, such as 4x4x4")
	}
	degrees, err := parseList(text, separators, 1, simulate.MaxRanks)
	if err != nil {
		return simulate.Grid{}, err
	}
	return simulate.Grid{Tensor: degrees[0], Data: degrees[1], Pipeline: degrees[2]}, nil
}

// parseGroups leaves the counts of collectives at 0.
func parseGroups(text string) ([]simulate.Group, error) {
	text = strings.TrimRightFunc(text, func(r rune) bool { return r == ';' || unicode.IsSpace(r) })
	if count := strings.Count(text, ";") + 1; count > simulate.MaxGroups {
		return nil, fmt.Errorf("there are %d groups, and the limit is %d", count, simulate.MaxGroups)
	}
	var groups []simulate.Group
	for part := range strings.SplitSeq(text, ";") {
		name := fmt.Sprint("group ", len(groups))
		ranks, err := parseRanks(part)
		if err != nil {
			return nil, fmt.Errorf("in %s, %w", name, err)
		}
		groups = append(groups, simulate.Group{Name: name, Ranks: ranks})
	}
	return groups, nil
}

func parseRanks(text string) (ranks []int, _ error) {
	text = strings.NewReplacer(" - ", "-", " -", "-", "- ", "-").Replace(strings.Join(strings.Fields(text), " "))
	for _, item := range split(text, "") {
		from, to, isRange := strings.Cut(item, "-")
		if !isRange {
			to = from
		} else if from == "" || to == "" {
			return nil, fmt.Errorf("%q is neither a rank nor a range such as 0-3", item)
		}
		ends, err := parseList(from+","+to, "", 0, simulate.MaxRanks-1)
		if err != nil {
			return nil, err
		}
		if ends[0] > ends[1] {
			return nil, fmt.Errorf("the range %s runs backwards", item)
		}
		for rank := ends[0]; rank <= ends[1]; rank++ {
			ranks = append(ranks, rank)
		}
	}
	return ranks, nil
}

func parseProbability(text string) (float64, error) {
	number, percent := strings.CutSuffix(strings.TrimSpace(text), "%")
	value, err := strconv.ParseFloat(strings.TrimSpace(number), 64)
	if err == nil && percent {
		// Dividing would round a second time, and 0.004% would not be 4e-5.
		value, err = strconv.ParseFloat(strconv.FormatFloat(value, 'f', -1, 64)+"e-2", 64)
	}
	if err != nil || math.IsNaN(value) || value < 0 || value > 1 {
		return 0, errors.New("a probability is from 0 to 1 or from 0% to 100%, such as 4e-5 or 0.004%")
	}
	return math.Abs(value), nil // Not -0.
}
