package auth

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
)

// A side is one of the two ends of a connection.
type side string

const (
	dialler  side = "dialler's key"
	acceptor side = "acceptor's key"
)

// secure starts TLS if it is wanted. Each side's key follows from the secret and the
// two cards, so only these two members, on this one connection, can have them.
func (h *handshake) secure(this side) error {
	if !h.Encrypt {
		return nil
	}
	other, start := acceptor, tls.Client
	if this == acceptor {
		other, start = dialler, tls.Server
	}
	mine, theirs := h.keyOf(this), h.keyOf(other).Public().(ed25519.PublicKey)
	template := new(x509.Certificate)
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, mine.Public(), mine)
	if err != nil {
		return err
	}
	conn := start(h.conn, &tls.Config{
		MinVersion:                  tls.VersionTLS13,
		Certificates:                []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: mine}},
		ClientAuth:                  tls.RequireAnyClientCert,
		SessionTicketsDisabled:      true,
		DynamicRecordSizingDisabled: true,
		InsecureSkipVerify:          true, // there is no authority to ask: the key itself is known
		VerifyConnection: func(s tls.ConnectionState) error {
			if len(s.PeerCertificates) == 0 || !theirs.Equal(s.PeerCertificates[0].PublicKey) {
				return ErrStranger
			}
			return nil
		},
	})
	h.conn = conn
	return conn.Handshake()
}

func (h *handshake) keyOf(s side) ed25519.PrivateKey {
	seed := h.proof(string(s))
	return ed25519.NewKeyFromSeed(seed[:])
}
