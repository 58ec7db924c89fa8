package share

const (
	// DefaultLimit bounds the lent memory that peers map. They can keep it from being freed, so
	// it is less than what NCCL takes from a GPU and dfccl does not.
	DefaultLimit = 448 << 20

	// provingUses is how often a lent allocation must be used to be worth mapping.
	provingUses = 3
	// firstClaim is how often one must find no room, before it displaces those unused meanwhile.
	firstClaim = 16
)

// ration is what decides whether a lent allocation gets its share of the limit.
type ration struct {
	lent                 bool
	uses, misses, claims uint64
	lastUse, missedSince uint64 // By state.clock.
}

// deserves reports whether an allocation that is on offer may have a new window.
func (a *allocation) deserves(limit uint64) bool {
	if !a.lent || len(a.loans) > 0 {
		return true
	}
	if a.uses++; a.uses < provingUses || a.Size > limit {
		return false
	}
	var taken, busy uint64
	for _, other := range state.active {
		if other.lent {
			taken += other.Size
			if other.fate == offered && other.lastUse > a.missedSince {
				busy += other.Size
			}
		}
	}
	if taken+a.Size <= limit {
		a.misses = 0
		return true
	}
	if a.misses++; a.misses == 1 {
		a.missedSince = state.clock
	} else if a.misses >= firstClaim<<a.claims {
		if a.misses = 0; busy+a.Size <= limit {
			a.displace(taken + a.Size - limit)
		}
	}
	return false
}

// displace evicts idle allocations. That stalls the readers, so each claim takes twice as long as the last.
func (a *allocation) displace(bytes uint64) {
	a.claims++
	for _, other := range state.active {
		if bytes > 0 && other.lent && (other.fate != offered || other.lastUse <= a.missedSince) {
			other.fate = max(other.fate, evicted)
			bytes -= min(bytes, other.Size)
		}
	}
}
