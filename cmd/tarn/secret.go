package main

import (
	"fmt"
	"os"
	"strings"

	"github.com/spf13/pflag"
	"go.uber.org/zap"

	"github.com/tarn/tarn/internal/reload"
)

// secretFlag is a secret that comes from TARN_NAME, or from the file that
// --name-file gives. There is no --name, because anyone can read a command line.
type secretFlag struct{ name, file string }

func (s *secretFlag) register(flags *pflag.FlagSet, name, what string) {
	s.name = name
	flags.StringVar(&s.file, name+"-file", "", fmt.Sprintf("`file` that holds %s (or set %s)", what, s.variable()))
}

func (s *secretFlag) variable() string {
	return "TARN_" + strings.ToUpper(strings.ReplaceAll(s.name, "-", "_"))
}

// sources names both for an error.
func (s *secretFlag) sources() string { return s.variable() + " or --" + s.name + "-file" }

// open returns what gives the secret as it is now, or nil if there is none.
func (s *secretFlag) open(log *zap.Logger) (func() string, error) {
	fixed, file := strings.TrimSpace(os.Getenv(s.variable())), strings.TrimSpace(s.file)
	switch {
	case fixed != "" && file != "":
		return nil, fmt.Errorf("give %s, not both", s.sources())
	case fixed != "":
		return func() string { return fixed }, nil
	case file == "":
		return nil, nil
	}
	secret, err := reload.Secret(log, file)
	if err != nil {
		return nil, fmt.Errorf("--%s-file: %w", s.name, err)
	}
	return secret, nil
}
