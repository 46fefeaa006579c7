package engine

// maxTurns is how many matched messages from one peer move at a time. The rest wait in
// line without being polled, at either end, so that a poll costs the same however many
// there are. A turn is taken once both fences have passed, and so depends on nothing
// that the program does.
const maxTurns = 128

// takeTurn reports whether a matched receive may go ahead. If not, it sleeps.
func (t *transfer) takeTurn() bool {
	switch p := &t.engine.peers[t.id.peer]; {
	case t.phase == choosing && !t.senderReady:
		t.phase = awaitingPeer // and holds no staging memory meanwhile
	case p.turns == maxTurns:
		p.line.push(&t.inLine, t)
	default:
		p.turns++
		t.hasTurn = true
	}
	return t.hasTurn
}

// passTurn gives up the turn, or the place in line, of a transfer that ends.
func (t *transfer) passTurn() {
	p := &t.engine.peers[t.id.peer]
	switch next := p.line.first(); {
	case t.inLine.queued():
		p.line.remove(&t.inLine)
	case !t.hasTurn:
	case next == nil:
		p.turns--
	default:
		p.line.remove(&next.inLine)
		next.hasTurn = true
		next.enter(next.phase)
	}
}
