package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/pflag"
	"go.uber.org/zap"
)

// auditFlag says where the audit log goes.
type auditFlag struct{ to string }

func (f *auditFlag) register(flags *pflag.FlagSet) {
	flags.StringVar(&f.to, "audit-log", "", "where logins, refusals and changes are logged: stderr, stdout, off or a `file` (default: stderr once logins are on)")
}

// open returns nil for no audit log.
func (f *auditFlag) open(log *zap.Logger, logins bool) (io.Writer, error) {
	path := strings.TrimSpace(f.to)
	switch word := strings.ToLower(path); {
	case word == "off", word == "" && !logins:
		return nil, nil
	case word == "stderr", word == "":
		return os.Stderr, nil
	case word == "stdout":
		return os.Stdout, nil
	}
	file := &auditFile{path: path, log: log}
	if _, err := file.append(nil); err != nil {
		return nil, fmt.Errorf("--audit-log: %w", err)
	}
	return file, nil
}

// auditFile opens its path for every line, so it can be rotated with no signal.
type auditFile struct {
	path string
	log  *zap.Logger
}

func (f *auditFile) Write(line []byte) (int, error) {
	n, err := f.append(line)
	if err != nil {
		f.log.Error("cannot write to the audit log", zap.ByteString("line", line), zap.Error(err))
	}
	return n, err
}

func (f *auditFile) append(line []byte) (int, error) {
	file, err := os.OpenFile(f.path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o640)
	if err != nil {
		return 0, err
	}
	n, err := file.Write(line)
	return n, errors.Join(err, file.Close())
}
