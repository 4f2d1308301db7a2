package main

import (
	"errors"
	"fmt"
	"math"
	"net"
	"strings"
	"syscall"

	"github.com/dustin/go-humanize"
	"github.com/spf13/pflag"
)

// sizeFlag adds a flag for a number of bytes, such as 512MiB or 2Gi.
func sizeFlag(flags *pflag.FlagSet, p *int64, name string, value int64, usage string) {
	*p = value
	flags.Var((*size)(p), name, usage)
}

type size int64

func (s *size) Type() string   { return "size" }
func (s *size) String() string { return humanize.IBytes(uint64(*s)) }

func (s *size) Set(text string) error {
	n, err := humanize.ParseBytes(strings.TrimSpace(text))
	if err != nil || n == 0 || n > math.MaxInt64 {
		return errors.New("expected a size such as 512MiB or 2GiB")
	}
	*s = size(n)
	return nil
}

// listen binds the address that the named flag gave.
func listen(flag, addr string) (net.Listener, error) {
	if addr = strings.TrimSpace(addr); addr == "" {
		return nil, fmt.Errorf("--%s is empty: expected HOST:PORT", flag)
	}
	listener, err := net.Listen("tcp", addr)
	switch {
	case errors.Is(err, syscall.EADDRINUSE):
		return nil, fmt.Errorf("address %s is already in use: stop what listens there, or choose another --%s", addr, flag)
	case err != nil:
		return nil, fmt.Errorf("--%s: %w", flag, err)
	}
	return listener, nil
}
