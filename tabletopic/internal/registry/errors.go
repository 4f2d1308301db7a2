package registry

import (
	"fmt"

	"github.com/tarn/tarn/metadata"
)

// The error codes of Confluent's API. The first three digits are the HTTP status.
const (
	codeBadRequest        = 400
	codeNoRoute           = 404
	codeIncompatible      = 409
	codeForbidden         = 40301
	codeNoSubject         = 40401
	codeNoVersion         = 40402
	codeNoSchema          = 40403
	codeSubjectDeleted    = 40404
	codeSubjectNotDeleted = 40405
	codeVersionDeleted    = 40406
	codeVersionNotDeleted = 40407
	codeNoSubjectConfig   = 40408
	codeNoSubjectMode     = 40409
	codeInvalidSchema     = 42201
	codeInvalidVersion    = 42202
	codeInvalidLevel      = 42203
	codeInvalidMode       = 42204
	codeNotPermitted      = 42205
	codeReferenced        = 42206
	codeInvalidSubject    = 42208
	codeTooLarge          = 42209
	codeInvalidRules      = 42210
	codeStore             = 50001
)

// refusal is an answer to a request, as opposed to a failure of etcd or the bucket.
type refusal struct {
	Code    int    `json:"error_code"`
	Message string `json:"message"`
}

func (e *refusal) Error() string { return e.Message }

func (e *refusal) status() int {
	if e.Code > 999 {
		return e.Code / 100
	}
	return e.Code
}

func refuse(code int, format string, args ...any) error {
	return &refusal{code, fmt.Sprintf(format, args...)}
}

func noSubject(name string) error { return refuse(codeNoSubject, "Subject '%s' not found.", name) }

func noVersion(s *metadata.Subject, number int32) error {
	return refuse(codeNoVersion, "Version %d not found in subject '%s'.", number, s.Name)
}
