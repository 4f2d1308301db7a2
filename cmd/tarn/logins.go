package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"go.uber.org/zap"

	"github.com/tarn/tarn/internal/access"
	"github.com/tarn/tarn/internal/login"
)

// loginFlags are those of every command that serves users.
type loginFlags struct {
	sasl, superUsers    []string
	password            secretFlag
	clientCA, principal string
	issuer              login.IssuerConfig
	privateMetrics      bool
	audit               auditFlag

	// These are a broker's.
	listeners      []listenerSpec
	reauthInterval time.Duration
	unsignedTokens bool
}

func (f *loginFlags) register(flags *pflag.FlagSet) {
	flags.StringSliceVar(&f.sasl, "sasl", nil, "demand a login on every port, and apply ACLs; name `mechanisms` to offer Kafka clients only those")
	flags.Lookup("sasl").NoOptDefVal = "on"
	flags.StringArrayVar(&f.superUsers, "superuser", nil, "`NAME` of a user who may do everything; several are separated by ;")
	f.password.register(flags, "superuser-password", "the first super user's password")
	flags.StringVar(&f.clientCA, "tls-client-ca", "", "PEM `file` of the authorities whose client certificates are logins")
	flags.StringVar(&f.principal, "tls-principal", "subject", "what in a client certificate is the user's name: subject or cn")
	flags.StringVar(&f.issuer.URL, "oidc-issuer", "", "`URL` of an OpenID Connect provider whose tokens are logins")
	flags.StringVar(&f.issuer.Audience, "oidc-audience", "", "the audience that its tokens must name")
	flags.StringVar(&f.issuer.Claim, "oidc-claim", "sub", "the claim that is the user's name")
	flags.StringVar(&f.issuer.Keys, "oidc-jwks", "", "`URL` or file of its keys (default: where the provider says)")
	f.audit.register(flags)
	flags.BoolVar(&f.privateMetrics, "private-metrics", false, "serve /metrics only to users who may describe the cluster")
}

// args takes `--sasl plain` for `--sasl=plain`, and refuses any other argument.
func (f *loginFlags) args(cmd *cobra.Command, args []string) error {
	if len(args) == 1 && slices.Equal(f.sasl, []string{"on"}) {
		f.sasl = args
		_, err := f.mechanisms()
		return err
	}
	return cobra.NoArgs(cmd, args)
}

// mechanisms returns those of the main listener.
func (f *loginFlags) mechanisms() ([]string, error) {
	text := strings.Join(f.sasl, ",")
	switch strings.ToLower(strings.TrimSpace(text)) {
	case "on", "true", "yes", "1", "all":
		return login.Mechanisms(), nil
	case "", "off", "false", "no", "0":
		return nil, nil
	}
	list, err := login.ParseMechanisms(text)
	if err != nil {
		return nil, fmt.Errorf("--sasl: %w", err)
	}
	return list, nil
}

// guardConfig turns ACLs on, for all ports, if any has logins.
func (f *loginFlags) guardConfig() (cfg access.Config, err error) {
	mechanisms, err := f.mechanisms()
	if err != nil {
		return cfg, err
	}
	cfg.Enforce = len(mechanisms) > 0 || f.takesCertificates() || slices.ContainsFunc(f.listeners, func(l listenerSpec) bool { return l.sasl })
	for name := range strings.SplitSeq(strings.Join(f.superUsers, ";"), ";") {
		name = strings.TrimPrefix(strings.TrimSpace(name), "User:")
		if strings.Contains(name, ",") && !strings.Contains(name, "=") {
			return cfg, fmt.Errorf("--superuser %q: separate names with ;, because a certificate's subject has commas", name)
		} else if name != "" {
			cfg.SuperUsers = append(cfg.SuperUsers, name)
		}
	}
	named := trim(f.password.file+f.issuer.URL+f.issuer.Audience+f.issuer.Keys) != ""
	if !cfg.Enforce && (len(cfg.SuperUsers) > 0 || named || f.reauthInterval != 0 || f.privateMetrics || f.unsignedTokens) {
		return cfg, errors.New("--superuser, --oidc-issuer and the like do nothing while logins are off: add --sasl or --tls-client-ca")
	}
	return cfg, nil
}

func (f *loginFlags) takesCertificates() bool {
	return trim(f.clientCA) != "" || slices.ContainsFunc(f.listeners, func(l listenerSpec) bool { return l.files.CA != "" })
}

func (f *loginFlags) open(srv *server, superUsers []string) (_ *login.Service, err error) {
	log, guard := srv.log, srv.guard
	cfg := login.Config{Guard: guard, SessionLifetime: f.reauthInterval, UnsignedTokens: f.unsignedTokens, Registerer: srv.metrics}
	if !guard.Enforces() {
		return login.New(cfg), nil
	}
	switch strings.ToLower(trim(f.principal)) {
	case "cn":
		cfg.CommonNames = true
	case "subject":
	default:
		return nil, fmt.Errorf("--tls-principal is %q: expected subject or cn", f.principal)
	}
	if cfg.Issuer, err = f.openIssuer(log); err != nil {
		return nil, err
	}
	switch cfg.FixedPassword, err = f.password.open(log); {
	case err != nil:
		return nil, err
	case len(superUsers) == 0 && cfg.FixedPassword != nil:
		return nil, fmt.Errorf("%s is set, but no --superuser says whose password it is", f.password.sources())
	case len(superUsers) == 0:
		log.Warn("there is no --superuser: only users and ACLs that the cluster already has will work")
	case cfg.FixedPassword != nil:
		cfg.FixedUser = superUsers[0]
	case cfg.Issuer == nil && !f.takesCertificates() && !f.unsignedTokens && !slices.Contains(superUsers, access.Anonymous):
		return nil, fmt.Errorf("the super user %s has no password: give %s", superUsers[0], f.password.sources())
	}
	return login.New(cfg), nil
}

func (f *loginFlags) openIssuer(log *zap.Logger) (*login.Issuer, error) {
	cfg := login.IssuerConfig{URL: trim(f.issuer.URL), Audience: trim(f.issuer.Audience), Claim: trim(f.issuer.Claim), Keys: trim(f.issuer.Keys), Logger: log}
	switch {
	case cfg.URL == "" && cfg.Audience == "" && cfg.Keys == "":
		return nil, nil
	case cfg.URL == "" || cfg.Audience == "" || cfg.Claim == "":
		return nil, errors.New("OIDC needs both --oidc-issuer and --oidc-audience, or a token for any other service would be a login")
	case strings.HasPrefix(cfg.Keys, "http://") || cfg.Keys == "" && strings.HasPrefix(cfg.URL, "http://"):
		log.Warn("the OIDC issuer's keys are read without TLS: whoever can alter that traffic can log in as anyone")
	}
	issuer, err := login.NewIssuer(cfg)
	if err != nil {
		return nil, fmt.Errorf("--oidc-issuer or --oidc-jwks: %w", err)
	}
	return issuer, nil
}

func trim(text string) string { return strings.TrimSpace(text) }
