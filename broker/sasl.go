package broker

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarn/tarn/broker/internal/kafkanet"
	"github.com/tarn/tarn/internal/access"
	"github.com/tarn/tarn/internal/login"
)

// beforeLogin reports whether anyone may send requests of the API.
func beforeLogin(key kmsg.Key) bool {
	return key == kmsg.ApiVersions || key == kmsg.SASLHandshake || key == kmsg.SASLAuthenticate
}

func (r *run) saslHandshake(c *call, req *kmsg.SASLHandshakeRequest) func() kafkanet.Reply {
	resp := req.ResponseKind().(*kmsg.SASLHandshakeResponse)
	// Bare tokens cannot be told from requests, so they are only for a first login.
	err := login.ErrOutOfTurn
	if req.Version > 0 || !c.session.LoggedIn() {
		err = c.session.Handshake(req.Mechanism)
	}
	resp.ErrorCode, resp.SupportedMechanisms = saslCode(err), c.session.Mechanisms()
	c.bareTokens = err == nil && req.Version == 0
	return ready(kafkanet.Reply{Body: resp, Close: c.endsLogin(err)})
}

func (r *run) saslAuthenticate(c *call, req *kmsg.SASLAuthenticateRequest) func() kafkanet.Reply {
	return func() kafkanet.Reply {
		reply, err := c.session.Step(c, req.SASLAuthBytes)
		if errors.Is(err, access.ErrUnavailable) {
			return kafkanet.Reply{Close: true} // clients try again after that, and give up after a refusal
		}
		resp := req.ResponseKind().(*kmsg.SASLAuthenticateResponse)
		if resp.ErrorCode, resp.SASLAuthBytes = saslCode(err), reply; err != nil {
			resp.ErrorMessage = new("Authentication failed: " + err.Error())
		} else {
			resp.SessionLifetimeMillis = c.session.Lifetime().Milliseconds()
		}
		return kafkanet.Reply{Body: resp, Close: c.endsLogin(err)}
	}
}

// bareToken is SaslAuthenticate after version 0 of the handshake, which has no way to say why it fails.
func (c *client) bareToken(ctx context.Context, token []byte) func() kafkanet.Reply {
	return func() kafkanet.Reply {
		reply, err := c.session.Step(ctx, token)
		if err != nil {
			return kafkanet.Reply{Close: true}
		}
		return kafkanet.Reply{Token: append([]byte{}, reply...)}
	}
}

// endsLogin reports whether err ends the connection. As in Kafka, a stray SASL
// request from a client that is in already does not.
func (c *client) endsLogin(err error) bool {
	return err != nil && (!errors.Is(err, login.ErrOutOfTurn) || !c.session.LoggedIn())
}

func saslCode(err error) int16 {
	switch {
	case err == nil:
		return 0
	case errors.Is(err, login.ErrMechanism):
		return kerr.UnsupportedSaslMechanism.Code
	case errors.Is(err, login.ErrOutOfTurn):
		return kerr.IllegalSaslState.Code
	}
	return kerr.SaslAuthenticationFailed.Code
}

func ready(reply kafkanet.Reply) func() kafkanet.Reply {
	return func() kafkanet.Reply { return reply }
}
