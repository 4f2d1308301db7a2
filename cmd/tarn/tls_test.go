package main

import (
	"net"
	"testing"

	"github.com/stretchr/testify/require"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"
)

func TestOnlyAPortBeyondLoopbackIsWarnedOf(t *testing.T) {
	for ip, warnings := range map[string]int{"127.0.0.1": 0, "::1": 0, "0.0.0.0": 1, "::": 1, "192.0.2.1": 1} {
		core, logs := observer.New(zap.WarnLevel)
		addr := &net.TCPAddr{IP: net.ParseIP(ip), Port: 9092}
		warnOpen(zap.New(core), addr, "read", "--sasl")
		warnClear(zap.New(core), addr)
		require.Equal(t, warnings, logs.FilterMessageSnippet("NO AUTHENTICATION: "+addr.String()).Len(), ip)
		require.Equal(t, warnings, logs.FilterMessageSnippet("NO TLS").Len(), ip)
	}
}
