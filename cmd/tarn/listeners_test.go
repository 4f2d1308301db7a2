package main

import (
	"net"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tarn/tarn/internal/certs"
)

const fullListener = " Outside = sasl_ssl://0.0.0.0:9093/?advertise=kafka.example:31000+2&cert=/a b.crt&Key=k&client-ca=c&sasl=plain+scram_sha_512"

func TestListenersAreTakenAsPeopleWriteThem(t *testing.T) {
	got, err := parseListeners([]string{fullListener, "", "PLAINTEXT://[::1]:1"})
	require.NoError(t, err)
	require.Equal(t, []listenerSpec{
		{
			name: "OUTSIDE", addr: "0.0.0.0:9093", advertise: "kafka.example:31000+2", tls: true, sasl: true,
			mechanisms: []string{"PLAIN", "SCRAM-SHA-512"}, files: certs.Files{Cert: "/a b.crt", Key: "k", CA: "c"},
		},
		{name: "PLAINTEXT", addr: "[::1]:1"},
	}, got)

	for text, want := range map[string]string{
		"a=TLS://h:1":                   "where PROTOCOL is",
		"a=SSL://h:1?advertize=h:2":     "the options are",
		"a=SSL://h:1?cert=c":            "go together",
		"a=PLAINTEXT://h:1?client-ca=c": "are for SSL",
		"a=SSL://h:1?sasl=plain":        "is for SASL_",
		"a=SASL_SSL://h:1?sasl=gssapi":  `"GSSAPI" is not one of`,
		"outside=SSL://h:1":             "another is named OUTSIDE",
	} {
		_, err := parseListeners([]string{fullListener, text})
		require.ErrorContains(t, err, want)
	}
}

func TestAnAdvertisedPortMayBeASum(t *testing.T) {
	bound := &net.TCPAddr{IP: net.IPv4zero, Port: 9092}
	for text, want := range map[string]int32{"h": 9092, "h:31000+2": 31002, "h:65535+1": 0, "h:1+": 0, "h:0": 0, "": 0} {
		_, port, err := advertised(text, bound)
		require.Equal(t, want, port, text)
		require.Equal(t, want == 0, err != nil, text)
	}
}

func FuzzListener(f *testing.F) {
	f.Add(fullListener[1:])
	f.Fuzz(func(t *testing.T, text string) {
		l, err := parseListener(text)
		if err != nil {
			return
		}
		require.NotEmpty(t, l.name, "that is the main listener's")
		require.True(t, l.tls || l.files == certs.Files{}, "a certificate would be passed over")
		if _, port, err := advertised(l.advertise, &net.TCPAddr{Port: 1}); err == nil {
			require.True(t, port > 0 && port < 1<<16)
		}
	})
}
