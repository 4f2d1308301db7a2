package login

import (
	"encoding/asn1"
	"encoding/hex"
	"slices"
	"strings"
)

// keywords are the attribute types that RFC 2253 has names for.
var keywords = map[string]string{
	"2.5.4.3": "CN", "2.5.4.6": "C", "2.5.4.7": "L", "2.5.4.8": "ST", "2.5.4.9": "STREET", "2.5.4.10": "O", "2.5.4.11": "OU",
	"0.9.2342.19200300.100.1.1": "UID", "0.9.2342.19200300.100.1.25": "DC",
}

// attributeSET has that suffix because it is how package asn1 knows a set.
type attributeSET []struct {
	Type  asn1.ObjectIdentifier
	Value asn1.RawValue
}

// spellSubject spells a certificate's subject as Java does, so that ACLs carry
// over from Kafka. Go's own spelling reorders it, and has no name for DC or UID.
// It returns "" for what is not a subject.
func spellSubject(der []byte) string {
	var sets []attributeSET
	if _, err := asn1.Unmarshal(der, &sets); err != nil {
		return ""
	}
	var parts []string
	for _, set := range slices.Backward(sets) {
		var attributes []string
		for _, a := range set {
			var text string
			keyword, named := keywords[a.Type.String()]
			if _, err := asn1.Unmarshal(a.Value.FullBytes, &text); named && err == nil {
				attributes = append(attributes, keyword+"="+escapeValue(text))
			} else {
				attributes = append(attributes, a.Type.String()+"=#"+hex.EncodeToString(a.Value.FullBytes))
			}
		}
		parts = append(parts, strings.Join(attributes, "+"))
	}
	return strings.Join(parts, ",")
}

func escapeValue(text string) string {
	first, end := len(text)-len(strings.TrimLeft(text, " ")), len(strings.TrimRight(text, " "))
	var out strings.Builder
	for i, r := range text {
		if i < first || i >= end || strings.ContainsRune(`,=+<>#;"\`, r) {
			out.WriteByte('\\')
		}
		out.WriteRune(r)
	}
	return out.String()
}
