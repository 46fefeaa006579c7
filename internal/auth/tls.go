package auth

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"io"
	"net"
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
	if this == acceptor {
		return h.startTLS(tls.Server, h.keyOf(acceptor), h.keyOf(dialler))
	}
	return h.startTLS(tls.Client, h.keyOf(dialler), h.keyOf(acceptor))
}

func (h *handshake) startTLS(start func(net.Conn, *tls.Config) *tls.Conn, mine, theirs ed25519.PrivateKey) error {
	template := new(x509.Certificate)
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, mine.Public(), mine)
	if err != nil {
		return err
	}
	conn := start(&underlay{h.conn, h.conn}, &tls.Config{
		MinVersion:                  tls.VersionTLS13,
		Certificates:                []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: mine}},
		ClientAuth:                  tls.RequireAnyClientCert,
		SessionTicketsDisabled:      true,
		DynamicRecordSizingDisabled: true,
		InsecureSkipVerify:          true, // there is no authority to ask: the key itself is known
		VerifyConnection: func(s tls.ConnectionState) error {
			if len(s.PeerCertificates) == 0 || !theirs.Public().(ed25519.PublicKey).Equal(s.PeerCertificates[0].PublicKey) {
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

// An underlay is a connection whose bytes can be made to take another way.
type underlay struct {
	net.Conn
	way io.ReadWriter
}

func (u *underlay) Read(p []byte) (int, error)  { return u.way.Read(p) }
func (u *underlay) Write(p []byte) (int, error) { return u.way.Write(p) }

// Beneath returns the connection on which the handshake was made that returned conn.
func Beneath(conn net.Conn) net.Conn {
	if conn, ok := conn.(*tls.Conn); ok {
		return conn.NetConn().(*underlay).Conn
	}
	return conn
}

// Divert has conn, which a handshake returned and which is not in use, read and write
// its ciphertext through way from now on.
func Divert(conn *tls.Conn, way io.ReadWriter) { conn.NetConn().(*underlay).way = way }
