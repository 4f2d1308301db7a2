package main

import (
	"errors"
	"fmt"
	"net"

	"github.com/spf13/pflag"
	"go.uber.org/zap"

	"github.com/tarn/tarn/internal/certs"
)

// loadTLS returns nil if no file is named. The flags are PREFIX-cert and so on.
func loadTLS(log *zap.Logger, prefix string, files certs.Files) (certs.Source, error) {
	files = certs.Files{Cert: trim(files.Cert), Key: trim(files.Key), CA: trim(files.CA)}
	if files == (certs.Files{}) {
		return nil, nil
	}
	if (files.Cert == "") != (files.Key == "") {
		return nil, fmt.Errorf("%[1]s-cert and %[1]s-key go together", prefix)
	}
	source, err := certs.Load(log, files)
	if err != nil {
		return nil, fmt.Errorf("the files of %s-*: %w", prefix, err)
	}
	return source, nil
}

// walTLSFlags are the same on brokers and WAL nodes.
type walTLSFlags struct{ files certs.Files }

func (f *walTLSFlags) register(flags *pflag.FlagSet) {
	flags.StringVar(&f.files.Cert, "wal-cert", "", "PEM `file` of this process's certificate, for mutual TLS between brokers and WAL nodes")
	flags.StringVar(&f.files.Key, "wal-key", "", "PEM `file` of its key")
	flags.StringVar(&f.files.CA, "wal-ca", "", "PEM `file` of the authority that signs for brokers and WAL nodes, and for nobody else")
}

func (f *walTLSFlags) open(log *zap.Logger) (certs.Source, error) {
	if (trim(f.files.Cert) == "") != (trim(f.files.CA) == "") {
		return nil, errors.New("--wal-cert, --wal-key and --wal-ca go together")
	}
	return loadTLS(log, "--wal", f.files)
}

func isLoopback(addr net.Addr) bool { return addr.(*net.TCPAddr).IP.IsLoopback() }

// warnOpen is for a port on which anyone may do anything.
func warnOpen(log *zap.Logger, addr net.Addr, may, remedy string) {
	if !isLoopback(addr) {
		log.Warn(fmt.Sprintf("NO AUTHENTICATION: %s is open beyond this machine, and anyone who reaches it can %s. Add %s.", addr, may, remedy))
	}
}

// warnClear is for a port that has logins and no TLS.
func warnClear(log *zap.Logger, addr net.Addr) {
	if !isLoopback(addr) {
		log.Warn(fmt.Sprintf("NO TLS: passwords, tokens and data reach %s in the clear. Add --tls-cert and --tls-key.", addr))
	}
}
