//go:build interop

package differential

import "github.com/twmb/franz-go/pkg/kmsg"

// needlessLogin tries to log in on a listener that asks for no login.
func needlessLogin(s *session) {
	s.start("no logins here", &kmsg.SASLHandshakeRequest{Mechanism: "PLAIN"})()
	s.start("no logins here", &kmsg.SASLAuthenticateRequest{SASLAuthBytes: []byte("\x00user\x00password")})()
}

func users(s *session) {
	const sha256, sha512 = 1, 2
	name := s.name("user")
	upsert := func(mechanism int8, iterations int32) *kmsg.AlterUserSCRAMCredentialsRequest {
		return &kmsg.AlterUserSCRAMCredentialsRequest{Upsertions: []kmsg.AlterUserSCRAMCredentialsRequestUpsertion{
			{Name: name, Mechanism: mechanism, Iterations: iterations, Salt: []byte("salt"), SaltedPassword: make([]byte, 32*int(mechanism))},
		}}
	}
	remove := func(mechanism int8) *kmsg.AlterUserSCRAMCredentialsRequest {
		return &kmsg.AlterUserSCRAMCredentialsRequest{Deletions: []kmsg.AlterUserSCRAMCredentialsRequestDeletion{{Name: name, Mechanism: mechanism}}}
	}
	describe := &kmsg.DescribeUserSCRAMCredentialsRequest{Users: []kmsg.DescribeUserSCRAMCredentialsRequestUser{{Name: name}}}

	s.send("no such user", describe)
	s.send("too few iterations", upsert(sha256, 100))
	s.send("an unknown mechanism", upsert(3, 4096))
	s.send("a credential", upsert(sha512, 8192))
	s.send("deleting another", remove(sha256))
	s.settle()
	s.send("a user", describe)
	s.send("deleting it", remove(sha512))
	s.settle()
	s.send("a deleted user", describe)
}
