package main

import (
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/pflag"
	"go.uber.org/zap"

	"github.com/tarn/tarn/internal/certs"
	"github.com/tarn/tarn/metadata"
)

// etcdFlag is --etcd, and the flags that say how to get in.
type etcdFlag struct {
	members  []string
	files    certs.Files
	user     string
	password secretFlag
}

func (e *etcdFlag) register(flags *pflag.FlagSet) {
	flags.StringSliceVar(&e.members, "etcd", []string{"127.0.0.1:2379"}, "etcd's members, as `HOST:PORT,...`; https:// or any of the files below means TLS")
	flags.StringVar(&e.files.CA, "etcd-ca", "", "PEM `file` of the authority that signs for etcd (default: the system's)")
	flags.StringVar(&e.files.Cert, "etcd-cert", "", "PEM `file` of a client certificate for etcd")
	flags.StringVar(&e.files.Key, "etcd-key", "", "PEM `file` of its key")
	flags.StringVar(&e.user, "etcd-user", "", "the user to log in to etcd as")
	e.password.register(flags, "etcd-password", "that user's password")
}

// endpoints returns the members, checked and tidied.
func (e *etcdFlag) endpoints() ([]string, error) {
	var all []string
	for _, text := range e.members {
		addr := strings.TrimSuffix(strings.TrimPrefix(strings.TrimPrefix(strings.ToLower(trim(text)), "http://"), "https://"), "/")
		if addr == "" {
			continue
		}
		if strings.Contains(addr, "@") {
			return nil, fmt.Errorf("--etcd takes no user or password: give --etcd-user, and %s", e.password.sources())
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

// config returns all that the flags say. It reads files, and makes no connection.
func (e *etcdFlag) config(log *zap.Logger) (cfg metadata.Config, err error) {
	cfg.Logger, cfg.User = log, trim(e.user)
	if cfg.Endpoints, err = e.endpoints(); err != nil {
		return cfg, err
	}
	if cfg.Password, err = e.password.open(log); err != nil {
		return cfg, err
	}
	if (cfg.User == "") != (cfg.Password == nil) {
		return cfg, fmt.Errorf("--etcd-user goes together with %s", e.password.sources())
	}
	cfg.TLS, err = loadTLS(log, "--etcd", e.files)
	https := slices.ContainsFunc(e.members, func(m string) bool { return strings.HasPrefix(strings.ToLower(trim(m)), "https://") })
	if err == nil && cfg.TLS == nil && https {
		cfg.TLS, err = certs.Load(log, certs.Files{})
	}
	return cfg, err
}
