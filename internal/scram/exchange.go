package scram

import (
	"crypto/hmac"
	"crypto/subtle"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// No error quotes a message, which may be a password sent by the wrong mechanism.
var (
	// ErrWrongProof means that the client does not know the password.
	ErrWrongProof = errors.New("wrong password")
	// ErrOtherUser means that the client asks to act as somebody else.
	ErrOtherUser = errors.New("the authorization id is not the user's name")

	errMalformed = errors.New("malformed SCRAM message")
)

// Exchange is one login: Begin, Challenge, Verify.
type Exchange struct {
	// User is who the client claims to be.
	User string

	header, clientFirst, serverFirst string
	clientNonce, nonce               string
	credential                       Credential
}

// Begin reads the client's first message.
func Begin(message string) (*Exchange, error) {
	actAs, bare, ok := CutHeader(message)
	fields := strings.Split(bare, ",")
	if !ok || len(fields) < 2 {
		return nil, errMalformed
	}
	name, named := strings.CutPrefix(fields[0], "n=")
	user, escaped := unescape(name)
	nonce, fresh := strings.CutPrefix(fields[1], "r=")
	switch {
	case !named || !escaped || !fresh || user == "" || nonce == "":
		return nil, errMalformed
	case actAs != "" && actAs != user:
		return nil, ErrOtherUser
	case slices.Contains(fields[2:], "tokenauth=true"):
		return nil, errors.New("there are no delegation tokens")
	}
	return &Exchange{User: user, header: strings.TrimSuffix(message, bare), clientFirst: bare, clientNonce: nonce}, nil
}

// CutHeader takes the GS2 header (RFC 5801), with which OAUTHBEARER begins too,
// off a message. actAs is the authorization id, if there is one.
func CutHeader(message string) (actAs, rest string, ok bool) {
	parts := strings.SplitN(message, ",", 3)
	// "y" is a client that could bind to the channel, and thinks that we cannot.
	if len(parts) < 3 || parts[0] != "n" && parts[0] != "y" || parts[1] != "" && !strings.HasPrefix(parts[1], "a=") {
		return "", "", false
	}
	actAs, ok = unescape(strings.TrimPrefix(parts[1], "a="))
	return actAs, parts[2], ok
}

var unescaper = strings.NewReplacer("=2C", ",", "=3D", "=")

func unescape(name string) (string, bool) {
	return unescaper.Replace(name), strings.Count(name, "=") == strings.Count(name, "=2C")+strings.Count(name, "=3D")
}

// Challenge returns the server's first message. The nonce is random, and has no comma.
func (e *Exchange) Challenge(c Credential, nonce string) string {
	e.credential, e.nonce = c, e.clientNonce+nonce
	e.serverFirst = fmt.Sprintf("r=%s,s=%s,i=%d", e.nonce, base64.StdEncoding.EncodeToString(c.Salt), c.Iterations)
	return e.serverFirst
}

// Verify checks the client's final message, and returns the server's.
func (e *Exchange) Verify(message string) (string, error) {
	signed, encoded, _ := strings.Cut(message, ",p=")
	fields, m := strings.Split(signed, ","), e.credential.Mechanism
	proof, err := base64.StdEncoding.DecodeString(encoded)
	if err != nil || len(proof) != m.Size() || len(fields) < 2 || fields[0] != "c="+base64.StdEncoding.EncodeToString([]byte(e.header)) {
		return "", errMalformed
	}
	// Before 2.6.1, librdkafka sends its own part of the nonce twice.
	if fields[1] != "r="+e.nonce && fields[1] != "r="+e.clientNonce+e.nonce {
		return "", errors.New("the nonce is not that of this login")
	}
	transcript := e.clientFirst + "," + e.serverFirst + "," + signed
	subtle.XORBytes(proof, proof, m.mac(e.credential.StoredKey, transcript))
	if !hmac.Equal(m.sum(proof), e.credential.StoredKey) {
		return "", ErrWrongProof
	}
	return "v=" + base64.StdEncoding.EncodeToString(m.mac(e.credential.ServerKey, transcript)), nil
}
