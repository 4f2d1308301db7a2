package main

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarn/tarn/broker"
	"github.com/tarn/tarn/internal/certs"
	"github.com/tarn/tarn/internal/login"
	"github.com/tarn/tarn/metadata"
)

// listenerSpec is one --listener.
type listenerSpec struct {
	name, addr, advertise string
	tls, sasl             bool
	mechanisms            []string
	files                 certs.Files
}

var listenerForm = regexp.MustCompile(`(?i)^(?:([\w-]+)\s*=\s*)?(SASL_)?(PLAINTEXT|SSL)://([^?/]+)/?(?:\?(.*))?$`)

func parseListeners(texts []string) (all []listenerSpec, _ error) {
	for _, text := range texts {
		if text = trim(text); text == "" {
			continue
		}
		spec, err := parseListener(text)
		if err == nil && slices.ContainsFunc(all, func(other listenerSpec) bool { return other.name == spec.name }) {
			err = fmt.Errorf("another is named %s", spec.name)
		}
		if err != nil {
			return nil, fmt.Errorf("--listener %q: %w", text, err)
		}
		all = append(all, spec)
	}
	return all, nil
}

// parseListener takes the options as they are written, with no escapes.
func parseListener(text string) (l listenerSpec, err error) {
	parts := listenerForm.FindStringSubmatch(text)
	if parts == nil {
		return l, errors.New("expected NAME=PROTOCOL://HOST:PORT?advertise=HOST:PORT, where PROTOCOL is PLAINTEXT, SSL, SASL_PLAINTEXT or SASL_SSL")
	}
	l = listenerSpec{name: strings.ToUpper(cmp.Or(parts[1], parts[2]+parts[3])), sasl: parts[2] != "", tls: strings.EqualFold(parts[3], "SSL"), addr: parts[4]}
	var mechanisms string
	options := map[string]*string{"advertise": &l.advertise, "cert": &l.files.Cert, "key": &l.files.Key, "client-ca": &l.files.CA, "sasl": &mechanisms}
	for option := range strings.FieldsFuncSeq(parts[5], func(r rune) bool { return r == '&' }) {
		name, value, _ := strings.Cut(option, "=")
		field := options[strings.ToLower(trim(name))]
		if field == nil || *field != "" || trim(value) == "" {
			return l, fmt.Errorf("%q: the options are advertise, cert, key, client-ca and sasl, each once and with a value", option)
		}
		*field = trim(value)
	}
	switch {
	case !l.tls && l.files != certs.Files{}:
		return l, errors.New("cert, key and client-ca are for SSL and SASL_SSL")
	case (l.files.Cert == "") != (l.files.Key == ""):
		return l, errors.New("cert and key go together")
	case !l.sasl && mechanisms != "":
		return l, errors.New("sasl is for SASL_PLAINTEXT and SASL_SSL")
	}
	l.mechanisms, err = login.ParseMechanisms(mechanisms)
	return l, err
}

// listen takes the Kafka ports, and puts their addresses in the broker's identity.
func (n *brokerNode) listen() error {
	cfg, flags := &n.cfg, &n.common.logins
	mechanisms, err := flags.mechanisms()
	if err != nil {
		return err
	}
	port := login.Port{TLS: n.srv.tls, Mechanisms: mechanisms, Peers: n.srv.tls != nil || n.srv.guard.Enforces()}
	at, err := n.bind("kafka-addr", "", n.kafkaAddr, n.advertise, port)
	if err != nil {
		return err
	}
	cfg.Identity.Host, cfg.Identity.Port, cfg.Identity.Protocol, cfg.Identity.PeerTLS = at.Host, at.Port, at.Protocol, port.Peers

	for _, spec := range flags.listeners {
		if port, err = n.portOf(spec, mechanisms); err == nil {
			at, err = n.bind("listener", spec.name, spec.addr, spec.advertise, port)
		}
		if err != nil {
			return fmt.Errorf("listener %s: %w", spec.name, err)
		}
		cfg.Identity.Listeners = append(cfg.Identity.Listeners, at)
	}
	return nil
}

// portOf fills in what a listener does not say from the main one's flags.
func (n *brokerNode) portOf(spec listenerSpec, mechanisms []string) (port login.Port, err error) {
	switch {
	case !spec.sasl:
	case len(spec.mechanisms) > 0:
		port.Mechanisms = spec.mechanisms
	case len(mechanisms) > 0:
		port.Mechanisms = mechanisms
	default:
		port.Mechanisms = login.Mechanisms()
	}
	if !spec.tls {
		return port, nil
	}
	own, usual := spec.files, n.common.tlsFiles()
	files := certs.Files{Cert: cmp.Or(own.Cert, usual.Cert), Key: cmp.Or(own.Key, usual.Key), CA: cmp.Or(own.CA, usual.CA)}
	if files.Cert == "" {
		return port, errors.New("TLS needs the options cert and key, or --tls-cert and --tls-key")
	}
	port.TLS, err = certs.Load(n.srv.log, files)
	return port, err
}

func (n *brokerNode) bind(flag, name, addr, advertise string, port login.Port) (metadata.Listener, error) {
	at := metadata.Listener{Name: name, Protocol: port.Protocol()}
	socket, err := listen(flag, addr)
	if err != nil {
		return at, err
	}
	n.cfg.Listeners = append(n.cfg.Listeners, broker.Listener{Listener: socket, Name: name, Port: port})
	const remedy = "--sasl and --superuser"
	switch log := n.srv.log; {
	case n.common.logins.unsignedTokens && (!isLoopback(socket.Addr()) || !isLoopback(n.srv.addr)):
		return at, errors.New("--unsigned-tokens lets anyone in as anyone, so every port must be on loopback")
	case !n.srv.guard.Enforces():
		warnOpen(log, socket.Addr(), "read, write and delete every topic", remedy)
	case len(port.Mechanisms) == 0 && (port.TLS == nil || port.TLS().ClientCAs == nil):
		warnOpen(log, socket.Addr(), "do what User:ANONYMOUS may", "SASL or a client CA to that listener")
	case port.TLS == nil:
		warnClear(log, socket.Addr())
	}
	at.Host, at.Port, err = advertised(advertise, socket.Addr())
	return at, err
}

// advertised returns the host and port that clients are told to use. The port
// may be a sum, for Kubernetes, which can name a pod's index but not add to it.
func advertised(flag string, bound net.Addr) (string, int32, error) {
	boundHost, boundPort, _ := net.SplitHostPort(bound.String())
	text := cmp.Or(trim(flag), boundHost)
	host, port, err := net.SplitHostPort(text)
	if err != nil { // a bare host keeps the port
		host, port = strings.Trim(text, "[]"), boundPort
	}
	if ip := net.ParseIP(host); host == "" || ip != nil && ip.IsUnspecified() {
		return "", 0, errors.New("clients cannot connect to a wildcard address: say where they reach this broker with --advertise HOST:PORT, or a listener's option advertise")
	}
	first, second, sum := strings.Cut(port, "+")
	number, err := strconv.ParseUint(first, 10, 16)
	if sum && err == nil {
		var more uint64
		more, err = strconv.ParseUint(second, 10, 16)
		number += more
	}
	if err != nil || number == 0 || number > 65535 || strings.ContainsAny(host, "/ ") {
		return "", 0, fmt.Errorf("--advertise: %q is not HOST:PORT", flag)
	}
	return host, int32(number), nil
}

// kafkaClient returns the options of a client in this process, which may do
// everything. It needs no login, because it calls as brokers call each other.
func (n *brokerNode) kafkaClient() []kgo.Opt {
	opts := []kgo.Opt{kgo.SeedBrokers(n.cfg.Identity.Addr())}
	if n.cfg.Identity.PeerTLS {
		opts = append(opts, kgo.Dialer(n.srv.logins.DialPeer))
	}
	return opts
}
