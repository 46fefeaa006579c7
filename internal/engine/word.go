package engine

// A word is a frame about a group itself: an inquiry, a revocation, or that it is closed.
type word struct {
	from  int // a peer
	frame frame
	text  string
}

// signed adds the sender's id for the group, so that a rank which no longer knows the
// group can answer.
func (f frame) signed(id groupID) frame {
	f.A |= uint64(id)
	return f
}

func (f frame) signer() groupID { return groupID(f.A) }

// tell sends a word to a member.
func (g *Group) tell(rank int, f frame, payload []byte) {
	m := &g.members[rank]
	m.acquainted = true
	g.engine.post(m.peer, f.about(m.id).signed(g.id), payload, nil)
}

func (e *Engine) hear(w word) {
	switch g := e.group(w.frame.group()); {
	case g == nil || g.closed:
		e.turnAway(w)
	case g.members == nil:
		g.early = append(g.early, w)
	default:
		g.hear(w)
	}
}

// turnAway answers a word about a group that this rank has closed. While the engine
// closes, an inquiry is left for the Link to answer, which does so once the transports
// have let go of the peer's buffers.
func (e *Engine) turnAway(w word) {
	if kind := w.frame.kind(); kind == frameRevoke || kind == frameInquiry && !e.closing {
		e.post(w.from, newFrame(frameClosed, noCarrier, 0).about(w.frame.signer()), nil, nil)
	}
}

func (g *Group) hear(w word) {
	rank, _ := g.rankOf(w.from)
	g.meet(rank)
	if kind := w.frame.kind(); kind == frameClosed {
		g.members[rank].resigned = true
		g.part(rank)
	} else if kind == frameRevoke {
		g.hearRevoke(rank, &remoteError{w.text, w.frame.flag(), int(w.frame.serial())})
	}
	g.warn(rank)
}
