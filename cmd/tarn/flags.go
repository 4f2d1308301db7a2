package main

import (
	"errors"
	"fmt"
	"math"
	"net"
	"strconv"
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

// etcdFlag is --etcd.
type etcdFlag []string

func (e *etcdFlag) register(flags *pflag.FlagSet) {
	flags.StringSliceVar((*[]string)(e), "etcd", []string{"127.0.0.1:2379"}, "etcd's members, as `HOST:PORT,...`")
}

// endpoints returns the members, checked and tidied.
func (e etcdFlag) endpoints() ([]string, error) {
	var all []string
	for _, text := range e {
		addr := strings.TrimSuffix(strings.TrimPrefix(strings.ToLower(strings.TrimSpace(text)), "http://"), "/")
		if addr == "" {
			continue
		}
		host, port, err := net.SplitHostPort(addr)
		if number, bad := strconv.ParseUint(port, 10, 16); err != nil || bad != nil || number == 0 || host == "" {
			return nil, fmt.Errorf("--etcd: %q is not HOST:PORT", text)
		}
		all = append(all, addr)
	}
	if len(all) == 0 {
		return nil, errors.New("--etcd names no member")
	}
	return all, nil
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
