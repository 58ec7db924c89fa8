package wire

// A Fabric is a faster way than TCP to carry bulk payloads. A Node makes one call
// at a time to a Fabric and to all that it returns, though not always from the same
// thread. No call may wait for the peer. After any error, TCP takes over for that peer.
type Fabric interface {
	// Listen prepares the receiving end of one channel. The handle goes to the sender.
	Listen() (Pending, []byte, error)
	// Connect prepares the sending end.
	Connect(handle []byte) (Pending, error)
}

// A Pending is one end of a channel that is not yet connected.
type Pending interface {
	// Poll returns nil, nil until the channel is ready. Once it has returned a
	// channel, the Pending is spent and is not closed.
	Poll() (Channel, error)
	Close()
}

// A Channel has one direction: Connect's side sends, and Listen's side receives.
type Channel interface {
	// Post queues a buffer of any size, without limit. The two sides' buffers pair up
	// in order, and have equal lengths.
	Post(data []byte)
	// Poll returns how many more of the posted buffers have finished, in order.
	Poll() (finished int, err error)
	// Close lets go of every buffer that is still posted.
	Close()
}
