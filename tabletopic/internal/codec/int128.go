package codec

import (
	"encoding/binary"
	"math/bits"
)

// MaxPrecision is the most digits that an Iceberg decimal has.
const MaxPrecision = 38

// Int128 is a two's complement integer: the unscaled value of a decimal.
type Int128 struct{ Hi, Lo uint64 }

// Int128Of widens n.
func Int128Of(n int64) Int128 { return Int128{Hi: uint64(n >> 63), Lo: uint64(n)} }

// ParseInt128 reads big-endian two's complement. It keeps the last 16 bytes of a longer number.
func ParseInt128(b []byte) Int128 {
	if len(b) >= 16 {
		b = b[len(b)-16:]
		return Int128{Hi: binary.BigEndian.Uint64(b), Lo: binary.BigEndian.Uint64(b[8:])}
	}
	var n Int128
	if len(b) > 0 && b[0] >= 0x80 {
		n = Int128Of(-1)
	}
	for _, c := range b {
		n = Int128{Hi: n.Hi<<8 | n.Lo>>56, Lo: n.Lo<<8 | uint64(c)}
	}
	return n
}

// Append appends 16 big-endian bytes.
func (n Int128) Append(dst []byte) []byte {
	return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(dst, n.Hi), n.Lo)
}

// Shortest drops the leading bytes of a two's complement number that only repeat its sign.
func Shortest(b []byte) []byte {
	for len(b) > 1 && (b[0] == 0 && b[1] < 0x80 || b[0] == 0xff && b[1] >= 0x80) {
		b = b[1:]
	}
	return b
}

// Negative reports n < 0.
func (n Int128) Negative() bool { return int64(n.Hi) < 0 }

// Neg returns -n.
func (n Int128) Neg() Int128 { return Int128{}.Sub(n) }

// Abs returns the magnitude of n.
func (n Int128) Abs() Int128 {
	if n.Negative() {
		return n.Neg()
	}
	return n
}

// Sub returns n - m.
func (n Int128) Sub(m Int128) Int128 {
	lo, borrow := bits.Sub64(n.Lo, m.Lo, 0)
	return Int128{Hi: n.Hi - m.Hi - borrow, Lo: lo}
}

// MulAdd returns n*m + add.
func (n Int128) MulAdd(m, add uint64) Int128 {
	hi, lo := bits.Mul64(n.Lo, m)
	lo, carry := bits.Add64(lo, add, 0)
	return Int128{Hi: n.Hi*m + hi + carry, Lo: lo}
}

// DivMod divides n, which is not negative, by m.
func (n Int128) DivMod(m uint64) (Int128, uint64) {
	lo, rem := bits.Div64(n.Hi%m, n.Lo, m)
	return Int128{Hi: n.Hi / m, Lo: lo}, rem
}

// Fits reports whether n has at most that many digits, up to MaxPrecision.
func (n Int128) Fits(precision int) bool {
	n, limit := n.Abs(), powersOfTen[precision]
	return n.Hi < limit.Hi || n.Hi == limit.Hi && n.Lo < limit.Lo
}

var powersOfTen = func() (p [MaxPrecision + 1]Int128) {
	p[0] = Int128Of(1)
	for i := 1; i < len(p); i++ {
		p[i] = p[i-1].MulAdd(10, 0)
	}
	return p
}()
