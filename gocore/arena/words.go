package arena

// A slot's row holds one header per seat and then two grant words. Each carries
// the operation's tag above PayloadBits, so rows are never cleared. An address per
// seat may follow, of its input as the row's owner maps it, and then one per seat of its
// output. OfferDirect publishes them.
const (
	PayloadBits = 24
	PayloadMask = 1<<PayloadBits - 1
	GrantWords  = 2
)

// A header's payload is an offer above Unattended and a use: the credit that the seat pushed
// with and how often that credit has been used, or one of these offers.
const (
	OfferShift = 16
	// Unattended: the seat may need a kernel that has not begun, such as a daemon, which its host
	// starts on seeing the others' states.
	Unattended = 1 << (OfferShift - 1)
	UseMask    = Unattended - 1
	// Finished, beside OfferDirect on a GPU: the seat has done with the buffers of the row's owner.
	Finished = 1

	// OfferNothing: the seat is content with the eager pass and pushes nothing.
	OfferNothing = 252
	// OfferDirect: the seat has no eager pass, and whoever needs its buffers maps them.
	OfferDirect = 253
	// OfferStaged: the seat has no credit or no eager pass, so all must take the staged one.
	OfferStaged = 254
	// OfferSoon: the seat's stream has reached the operation, and its real header is about to follow.
	OfferSoon = 255
)

// A signal is the turn above the count of iterations done, or above LastSignal.
const LastSignal = PayloadMask

// Count returns the payload that a step signals or waits for.
func Count(iterations uint32, last bool) uint32 {
	if last {
		return LastSignal
	}
	return iterations
}

// HasCredit reports whether a header's seat has pushed data.
func HasCredit(header uint32) bool { return header>>OfferShift < OfferNothing }

// Word joins a tag or a turn with a payload.
func Word(tag uint64, payload uint32) uint64 { return tag<<PayloadBits | uint64(payload) }

// Payload returns the payload of word, and whether word carries tag.
func Payload(word, tag uint64) (uint32, bool) {
	rest := word ^ tag<<PayloadBits
	return uint32(rest), rest <= PayloadMask
}
