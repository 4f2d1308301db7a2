package protobuf

import (
	"strings"

	"google.golang.org/protobuf/reflect/protoreflect"
)

// Message returns the message that Compile takes for the same arguments.
func Message(file protoreflect.FileDescriptor, indexes []int, name string) (protoreflect.MessageDescriptor, error) {
	if name = strings.TrimSpace(name); name != "" {
		return messageNamed(file, name)
	}
	return messageAt(file, indexes)
}
