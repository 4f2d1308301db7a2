package scram

import (
	"encoding/base64"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// The exchange of RFC 7677, section 3.
const (
	clientNonce = "rOprNGfwEbeRWgbNEkqO"
	serverNonce = "%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0"
	clientFirst = "n,,n=user,r=" + clientNonce
	clientFinal = "c=biws,r=" + clientNonce + serverNonce + ",p=dHzbZapWIk4jUhN+Ute9ytag9zjfMHgsqmmiz7AndVQ="
)

func pencil(t testing.TB) Credential {
	salt, err := base64.StdEncoding.DecodeString("W22ZaJ0SNY7soEsUEjb6gQ==")
	require.NoError(t, err)
	c, err := Derive(SHA256, "pencil", salt, 4096)
	require.NoError(t, err)
	return c
}

func TestTheRFCsExchange(t *testing.T) {
	c := pencil(t)
	require.True(t, c.Matches("pencil"))
	require.False(t, c.Matches("Pencil"))

	e, err := Begin(clientFirst)
	require.NoError(t, err)
	require.Equal(t, "user", e.User)
	require.Equal(t, "r="+clientNonce+serverNonce+",s=W22ZaJ0SNY7soEsUEjb6gQ==,i=4096", e.Challenge(c, serverNonce))
	final, err := e.Verify(clientFinal)
	require.NoError(t, err)
	require.Equal(t, "v=6rriTRBi23WpRR/wtup+mMhUZUn/dB5nLTJRsjl95G4=", final)

	e.Challenge(c, "another")
	_, err = e.Verify(clientFinal)
	require.ErrorContains(t, err, "nonce", "a recorded login is worth nothing")
}

func TestANonceMayRepeatTheClientsPart(t *testing.T) {
	e, err := Begin(clientFirst)
	require.NoError(t, err)
	e.Challenge(pencil(t), serverNonce)
	_, err = e.Verify(strings.Replace(clientFinal, "r=", "r="+clientNonce, 1))
	require.ErrorIs(t, err, ErrWrongProof, "it gets as far as the proof, which is of another message")
}

func TestFirstMessages(t *testing.T) {
	for message, user := range map[string]string{
		"n,,n=a=2Cb=3Dc,r=x":         "a,b=c",
		"n,,n==3D2C,r=x":             "=2C",
		"y,a=zoë,n=zoë,r=x,more=yes": "zoë",
		"n,,n=a=b,r=x":               "",
		"n,a=admin,n=eve,r=x":        "",
		"p=tls-unique,,n=a,r=x":      "",
		"n,,m=must,n=a,r=x":          "",
		"n,,n=a,r=x,tokenauth=true":  "",
		"n,,n=,r=x":                  "",
		"n,,n=a":                     "",
	} {
		e, err := Begin(message)
		if user == "" {
			require.Error(t, err, message)
		} else {
			require.NoError(t, err, message)
			require.Equal(t, user, e.User)
		}
	}
}

func FuzzExchange(f *testing.F) {
	c := pencil(f)
	f.Add(clientFirst, clientFinal)
	f.Add("y,a=a=2C,n=a=2C,r=x,e=1", "c=,r=,p=")
	f.Fuzz(func(t *testing.T, first, final string) {
		e, err := Begin(first)
		if err != nil {
			return
		}
		require.NotEmpty(t, e.User)
		e.Challenge(c, serverNonce)
		if _, err := e.Verify(final); err == nil {
			require.Equal(t, clientFirst, first, "only the recorded login has a right proof")
		}
	})
}
