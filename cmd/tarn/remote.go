package main

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/tarn/tarn/cmd/tarn/internal/cli"
	"github.com/tarn/tarn/internal/api"
)

const defaultServer = "http://127.0.0.1:8081"

// remote holds the flags of every command that calls a broker's HTTP port.
// Secrets come from the environment or a file, since others can read a command line.
type remote struct {
	server, user, passwordFile, tokenFile string
	caFile, certFile, keyFile             string
	timeout                               time.Duration
	json                                  bool
}

// register adds the flags to a command and to those under it.
func (r *remote) register(cmd *cobra.Command) {
	flags := cmd.PersistentFlags()
	flags.StringVar(&r.server, "server", defaultServer, "`URL` of any broker's HTTP port")
	flags.StringVar(&r.user, "user", "", "`name` to log in with; the password is in $TARN_PASSWORD or --password-file")
	flags.StringVar(&r.passwordFile, "password-file", "", "`file` that holds the user's password")
	flags.StringVar(&r.tokenFile, "token-file", "", "`file` that holds a bearer token to log in with (default: $TARN_TOKEN)")
	flags.StringVar(&r.caFile, "ca-file", "", "PEM `file` of the authorities to trust for https (default: the system's)")
	flags.StringVar(&r.certFile, "cert-file", "", "PEM `file` of a client certificate to present")
	flags.StringVar(&r.keyFile, "key-file", "", "PEM `file` of that certificate's key")
	flags.DurationVar(&r.timeout, "request-timeout", time.Minute, "how long to wait for each answer; 0 is for ever")
	flags.BoolVar(&r.json, "json", false, "print JSON")
}

// run adapts the body of a command that needs the client.
func (r *remote) run(body func(cmd *cobra.Command, client *api.Client, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		client, err := r.client()
		if err != nil {
			return &cli.ExitError{Status: cli.ExitUsage, Err: err}
		}
		return body(cmd, client, args)
	}
}

// print writes a value as JSON if --json says so, and otherwise what text makes of it.
func (r *remote) print(cmd *cobra.Command, value any, text func(*cli.Table)) error {
	if r.json {
		return cli.PrintJSON(cmd.OutOrStdout(), value)
	}
	table := cli.NewTable(cmd.OutOrStdout())
	text(table)
	return table.Flush()
}

func (r *remote) client() (*api.Client, error) {
	cfg := api.ClientConfig{Server: r.server, User: strings.TrimSpace(r.user), Timeout: r.timeout}
	var err error
	if cfg.User == "" {
		cfg.Token, err = clientSecret("token-file", r.tokenFile, "TARN_TOKEN")
		cfg.Token = strings.TrimSpace(cfg.Token)
	} else {
		cfg.Password, err = clientSecret("password-file", r.passwordFile, "TARN_PASSWORD")
	}
	switch {
	case err != nil:
		return nil, err
	case cfg.User == "" && r.passwordFile != "":
		return nil, errors.New("--password-file needs --user")
	case cfg.User != "" && r.tokenFile != "":
		return nil, errors.New("give --user or --token-file, not both")
	case cfg.User != "" && cfg.Password == "":
		return nil, errors.New("--user needs a password, in TARN_PASSWORD or --password-file")
	}
	if cfg.TLS, err = r.tls(); err != nil {
		return nil, err
	}
	client, err := api.NewClient(cfg)
	if err != nil {
		return nil, fmt.Errorf("--server: %w", err)
	}
	return client, nil
}

// clientSecret reads the file that a flag names, or else a variable.
func clientSecret(flag, path, variable string) (string, error) {
	secret := os.Getenv(variable)
	if path = strings.TrimSpace(path); path != "" {
		text, err := os.ReadFile(path)
		if err != nil {
			return "", fmt.Errorf("--%s: %w", flag, err)
		}
		secret = strings.TrimPrefix(string(text), "\uFEFF")
	}
	return strings.TrimRight(secret, "\r\n"), nil
}

func (r *remote) tls() (*tls.Config, error) {
	if r.caFile == "" && r.certFile == "" && r.keyFile == "" {
		return nil, nil
	}
	cfg := &tls.Config{MinVersion: tls.VersionTLS12}
	if r.caFile != "" {
		pem, err := os.ReadFile(r.caFile)
		if err != nil {
			return nil, fmt.Errorf("--ca-file: %w", err)
		}
		if cfg.RootCAs = x509.NewCertPool(); !cfg.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("--ca-file: %s holds no PEM certificate", r.caFile)
		}
	}
	if r.certFile != "" || r.keyFile != "" {
		pair, err := tls.LoadX509KeyPair(r.certFile, r.keyFile)
		if err != nil {
			return nil, fmt.Errorf("--cert-file and --key-file: %w", err)
		}
		cfg.Certificates = []tls.Certificate{pair}
	}
	return cfg, nil
}
