// Package auth keeps a job's connections to its members. Both ends of each prove
// that they know the job's secret, without sending it.
//
// Unless a connection is encrypted, only its start is protected: whoever can alter
// packets on their way can still alter what follows.
package auth

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/binary"
	"hash"
)

// Version numbers all that ranks say to each other: the engine's frames, and the
// protocols of the transports. Raise it with any change to those.
const Version = 1

// Key makes proofs from a job's secret. Printing it shows nothing of that.
type Key struct{ hash func() hash.Hash }

// NewKey returns the Key of a job.
func NewKey(secret []byte) Key {
	secret = bytes.Clone(secret)
	return Key{func() hash.Hash { return hmac.New(sha256.New, secret) }}
}

// Proof is what only a holder of a Key can make.
type Proof [sha256.Size]byte

// MAC returns the proof of parts, which differs if they are cut differently. The
// first should say what it is for.
func (k Key) MAC(parts ...[]byte) Proof {
	h := k.hash()
	for _, part := range parts {
		h.Write(binary.BigEndian.AppendUint64(nil, uint64(len(part))))
		h.Write(part)
	}
	return Proof(h.Sum(nil))
}

// Equal compares in constant time.
func (p Proof) Equal(other []byte) bool { return hmac.Equal(p[:], other) }
