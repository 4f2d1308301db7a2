package admin

import (
	"context"
	"errors"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarn/tarn/internal/access"
	"github.com/tarn/tarn/internal/limits"
	"github.com/tarn/tarn/internal/scram"
	"github.com/tarn/tarn/metadata"
)

// DescribeUserSCRAMCredentials tells the mechanisms and iterations of users, and nothing more.
func (a *Admin) DescribeUserSCRAMCredentials(ctx context.Context, req *kmsg.DescribeUserSCRAMCredentialsRequest) *kmsg.DescribeUserSCRAMCredentialsResponse {
	a.refresh(ctx)
	var names []string
	for _, user := range req.Users {
		names = append(names, user.Name)
	}
	if len(names) == 0 {
		if names = a.Store.Users(); a.FixedUser != "" && !slices.Contains(names, a.FixedUser) {
			names = append(names, a.FixedUser)
		}
	}
	names, repeated := distinct(names, func(name string) string { return name })

	resp := req.ResponseKind().(*kmsg.DescribeUserSCRAMCredentialsResponse)
	for _, name := range names {
		result := kmsg.DescribeUserSCRAMCredentialsResponseResult{User: name}
		switch credentials := a.credentials(name); {
		case repeated[name]:
			result.ErrorCode, result.ErrorMessage = outcome(errRepeatedUser)
		case len(credentials) == 0:
			result.ErrorCode, result.ErrorMessage = outcome(refuse(kerr.ResourceNotFound, "user %.300q has no credentials", name))
		default:
			for _, c := range credentials {
				result.CredentialInfos = append(result.CredentialInfos,
					kmsg.DescribeUserSCRAMCredentialsResponseResultCredentialInfo{Mechanism: int8(c.Mechanism), Iterations: c.Iterations})
			}
		}
		resp.Results = append(resp.Results, result)
	}
	return resp
}

func (a *Admin) credentials(name string) scram.Credentials {
	if name != "" && name == a.FixedUser {
		return scram.Credentials{{Mechanism: scram.SHA256, Iterations: limits.LeastIterations}, {Mechanism: scram.SHA512, Iterations: limits.LeastIterations}}
	}
	return a.Store.User(name)
}

var errRepeatedUser = refuse(kerr.DuplicateResource, "the request names the user twice: send one request for each mechanism")

// userChange sets one credential, or deletes it if set is nil.
type userChange struct {
	name      string
	mechanism scram.Mechanism
	set       *kmsg.AlterUserSCRAMCredentialsRequestUpsertion
}

// AlterUserSCRAMCredentials sets and deletes credentials. The client has salted the password.
func (a *Admin) AlterUserSCRAMCredentials(ctx context.Context, req *kmsg.AlterUserSCRAMCredentialsRequest) *kmsg.AlterUserSCRAMCredentialsResponse {
	var changes []userChange
	for _, d := range req.Deletions {
		changes = append(changes, userChange{name: d.Name, mechanism: scram.Mechanism(d.Mechanism)})
	}
	for _, u := range req.Upsertions {
		changes = append(changes, userChange{name: u.Name, mechanism: scram.Mechanism(u.Mechanism), set: &u})
	}
	changes, repeated := distinct(changes, func(c userChange) string { return c.name })

	resp := req.ResponseKind().(*kmsg.AlterUserSCRAMCredentialsResponse)
	resp.Results = make([]kmsg.AlterUserSCRAMCredentialsResponseResult, len(changes))
	each(len(changes), func(i int) {
		change, result := changes[i], &resp.Results[i]
		err := a.checkUserChange(change)
		if err == nil && repeated[change.name] {
			err = errRepeatedUser
		} else if err == nil {
			err = a.changeUser(ctx, change)
		}
		result.User = change.name
		result.ErrorCode, result.ErrorMessage = outcome(err)
	})
	return resp
}

func (a *Admin) checkUserChange(c userChange) error {
	bad := func(format string, args ...any) error { return refuse(kerr.UnacceptableCredential, format, args...) }
	switch {
	case c.name == "" || len(c.name) > limits.UserNameBytes:
		return bad("a user's name must have from 1 to %d bytes (the limit UserNameBytes)", limits.UserNameBytes)
	case !c.mechanism.Known():
		return refuse(kerr.UnsupportedSaslMechanism, "there is no SCRAM mechanism %d", c.mechanism)
	case c.name == a.FixedUser:
		return bad("the password of %s is set by TARN_SUPERUSER_PASSWORD or --superuser-password-file", c.name)
	case c.name == access.Anonymous:
		return bad("%s is the name of those who have not logged in", c.name)
	case c.set == nil:
		return nil
	case c.set.Iterations < limits.LeastIterations || c.set.Iterations > limits.MostIterations:
		return bad("iterations must be from %d to %d", limits.LeastIterations, limits.MostIterations)
	case len(c.set.Salt) == 0 || len(c.set.Salt) > limits.SaltBytes:
		return bad("the salt must have from 1 to %d bytes (the limit SaltBytes)", limits.SaltBytes)
	case len(c.set.SaltedPassword) != c.mechanism.Size():
		return bad("a salted password for %s has %d bytes", c.mechanism, c.mechanism.Size())
	}
	return nil
}

func (a *Admin) changeUser(ctx context.Context, c userChange) error {
	err := a.Store.UpdateUser(ctx, c.name, func(all scram.Credentials) (scram.Credentials, error) {
		if c.set != nil {
			return all.With(scram.FromSalted(c.mechanism, c.set.SaltedPassword, c.set.Salt, c.set.Iterations)), nil
		}
		if _, ok := all.Find(c.mechanism); !ok {
			return nil, refuse(kerr.ResourceNotFound, "user %.300q has no credential for %s", c.name, c.mechanism)
		}
		return all.Without(c.mechanism), nil
	})
	if errors.Is(err, metadata.ErrTooManyUsers) {
		err = refuse(kerr.PolicyViolation, "%v", err)
	}
	if !errors.As(err, new(refusal)) {
		verb := "set "
		if c.set == nil {
			verb = "delete "
		}
		access.From(ctx).Changed(access.Resource{Kind: access.Users, Name: c.name}, verb+c.mechanism.String())
	}
	return err
}
