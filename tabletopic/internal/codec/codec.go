// Package codec is the contract between a record format and a table. A codec
// declares a [Type], and turns bytes into a [Value] of that type and back. It
// knows nothing of Parquet, field ids or evolution.
//
// Several encodings may mean the same value. What tells them apart is the
// shape: bytes, private to the codec, that are stored beside the row. Shapes
// are kept in a dictionary, so they cost next to nothing if records that were
// written the same way have the same one.
//
// Types, shapes and descriptions are stored for ever. A codec must go on
// encoding what it once decoded.
package codec

import "errors"

// Codec reads and writes the records of one schema.
type Codec interface {
	// Type is the type of every value. It never changes.
	Type() *Type

	// Decode parses data. The value and the shape may point into data and into
	// the arena. An error makes the record a dead letter, so it names the cause.
	// Calls do not overlap.
	Decode(a *Arena, data []byte) (v Value, shape []byte, err error)

	// Encode appends the bytes that gave v and shape. It may be called
	// concurrently, and must not panic on any value or shape.
	//
	// Every record is encoded once before it is stored, and a difference is kept
	// as a patch. So a rare spelling may be left out of the shape: that costs
	// room, never data.
	Encode(dst []byte, v Value, shape []byte) ([]byte, error)

	// Describe returns all that the format's Load function needs to make a codec
	// with the same Type and Encode. Each data file carries it.
	Describe() []byte
}

// ErrShape reports a shape or a value that Decode did not produce.
var ErrShape = errors.New("the row does not match its shape")
