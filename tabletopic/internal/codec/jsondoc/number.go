package jsondoc

import (
	"bytes"
	"math"
	"strconv"

	"github.com/tarn/tarn/tabletopic/internal/codec"
)

// bits is a field of a style.
type bits struct{ shift, width uint }

func (b bits) of(style uint64) int { return int(style >> b.shift & (1<<b.width - 1)) }

// with returns a style of this field alone. A number too large is cut, so that the style does not fit.
func (b bits) with(n int) uint64 { return uint64(n) & (1<<b.width - 1) << b.shift }

// The fields of a number's style. They are stored.
var (
	fewestDecimals = bits{0, 6}  // the fraction is padded with zeros to this length
	negativeZero   = bits{6, 1}  // which an integer or a decimal cannot hold
	exponentLetter = bits{7, 2}  // none, e or E
	exponentPlus   = bits{9, 1}  // a plus sign stands before an exponent that is not negative
	exponentDigits = bits{10, 2} // the exponent is padded with zeros to this length
	leadingDigits  = bits{12, 5} // with an exponent, how many digits stand before the point
	floatDigits    = bits{17, 6} // a float has this many digits, as with %.17g; 0 for the fewest
)

// longestNumeral bounds what is read as a number. Longer ones go to _kafka_overflow.
const longestNumeral = 400

// figure is a number's value: 0.digits × 10^point. The digits neither begin nor
// end with a zero, so zero has none.
type figure struct {
	negative bool
	digits   []byte
	point    int
}

func (f figure) trimmed() figure {
	for len(f.digits) > 0 && f.digits[0] == '0' {
		f.digits, f.point = f.digits[1:], f.point-1
	}
	for len(f.digits) > 0 && f.digits[len(f.digits)-1] == '0' {
		f.digits = f.digits[:len(f.digits)-1]
	}
	if len(f.digits) == 0 {
		f.point = 0
	}
	return f
}

func (f figure) whole() bool { return len(f.digits) <= f.point }

func atoi(digits []byte) (n int) {
	for _, c := range digits {
		n = n*10 + int(c-'0')
	}
	return n
}

// figure returns the numeral's value, with its digits in buf.
func (n *numeral) figure(buf []byte) (f figure, ok bool) {
	if len(n.text) > longestNumeral || len(n.exponent) > 3 {
		return f, false
	}
	exponent := atoi(n.exponent)
	if n.sign == '-' {
		exponent = -exponent
	}
	return figure{n.negative, append(append(buf[:0], n.whole...), n.fraction...), len(n.whole) + exponent}.trimmed(), true
}

// decimalsStyle returns how many decimals to pad to, as close to the last style's as the fraction allows.
func decimalsStyle(fraction []byte, last uint64) uint64 {
	if len(fraction) > 0 && fraction[len(fraction)-1] == '0' {
		return fewestDecimals.with(len(fraction))
	}
	return fewestDecimals.with(min(len(fraction), fewestDecimals.of(last)))
}

func (n *numeral) style(f figure, last uint64) uint64 {
	style := decimalsStyle(n.fraction, last)
	if f.negative && len(f.digits) == 0 {
		style |= negativeZero.with(1)
	}
	if n.e == 0 {
		return style
	}
	style |= exponentLetter.with(1 + int('e'-n.e)/('e'-'E'))
	if n.sign == '+' || n.sign == '-' && exponentPlus.of(last) == 1 {
		style |= exponentPlus.with(1)
	}
	if n.exponent[0] == '0' {
		style |= exponentDigits.with(len(n.exponent))
	}
	if n.whole[0] != '0' || len(f.digits) == 0 {
		style |= leadingDigits.with(len(n.whole))
	}
	return style
}

// unscaled returns f × 10^scale, rounded half away from zero.
func (f figure) unscaled(precision, scale int) (n codec.Int128, result fit) {
	kept := f.point + scale
	if kept > precision {
		return n, misfit
	}
	for i := range kept {
		var digit uint64
		if i < len(f.digits) {
			digit = uint64(f.digits[i] - '0')
		}
		n = n.MulAdd(10, digit)
	}
	if result = exact; len(f.digits) > kept {
		if result = rounded; kept >= 0 && f.digits[kept] >= '5' {
			n = n.MulAdd(1, 1)
		}
	}
	if !n.Fits(precision) {
		return n, misfit
	}
	if f.negative {
		n = n.Neg()
	}
	return n, result
}

func (f figure) int64() (int64, bool) {
	n, result := f.unscaled(19, 0)
	return int64(n.Lo), result == exact && n == codec.Int128Of(int64(n.Lo))
}

func bitSize(k codec.Kind) int {
	if k == codec.Float {
		return 32
	}
	return 64
}

// figureOf returns a numeric column's value, with its digits in buf.
func figureOf(buf []byte, t *codec.Type, v *codec.Value, style uint64) figure {
	switch t.Kind {
	case codec.Float, codec.Double:
		text := strconv.AppendFloat(buf[:0], math.Abs(v.Float()), 'e', floatDigits.of(style)-1, bitSize(t.Kind))
		e := bytes.LastIndexByte(text, 'e')
		if e < 0 {
			return figure{}
		}
		point := atoi(text[e+2:])
		if text[e+1] == '-' {
			point = -point
		}
		return figure{math.Signbit(v.Float()), append(text[:1], text[min(2, e):e]...), point + 1}.trimmed()
	case codec.Decimal:
		const half = 19 // digits
		n := codec.ParseInt128(v.Bytes)
		high, low := n.Abs().DivMod(1e19)
		digits := buf[:0]
		if high.Lo > 0 {
			digits = appendPadded(strconv.AppendUint(digits, high.Lo, 10), low, half)
		} else {
			digits = strconv.AppendUint(digits, low, 10)
		}
		return figure{n.Negative(), digits, len(digits) - t.Scale}.trimmed()
	default:
		digits := strconv.AppendUint(buf[:0], codec.Int128Of(v.Int).Abs().Lo, 10)
		return figure{v.Int < 0, digits, len(digits)}.trimmed()
	}
}

func appendPadded(dst []byte, n uint64, width int) []byte {
	digits := 1
	for rest := n; rest >= 10; rest /= 10 {
		digits++
	}
	return strconv.AppendUint(appendZeros(dst, width-digits), n, 10)
}

func appendZeros(dst []byte, n int) []byte {
	for range n {
		dst = append(dst, '0')
	}
	return dst
}

func appendFigure(dst []byte, f figure, style uint64) []byte {
	if f.negative || negativeZero.of(style) == 1 {
		dst = append(dst, '-')
	}
	letter, exponent := exponentLetter.of(style), 0
	if letter != 0 && len(f.digits) > 0 {
		exponent, f.point = f.point-leadingDigits.of(style), leadingDigits.of(style)
	}
	whole := min(max(f.point, 0), len(f.digits))
	if dst = appendZeros(append(dst, f.digits[:whole]...), f.point-whole); f.point <= 0 {
		dst = append(dst, '0')
	}
	if decimals := max(0, len(f.digits)-f.point); decimals > 0 || fewestDecimals.of(style) > 0 {
		dst = append(appendZeros(append(dst, '.'), -f.point), f.digits[whole:]...)
		dst = appendZeros(dst, fewestDecimals.of(style)-decimals)
	}
	if letter == 0 {
		return dst
	}
	if dst = append(dst, " eEE"[letter]); exponent < 0 {
		dst, exponent = append(dst, '-'), -exponent
	} else if exponentPlus.of(style) == 1 {
		dst = append(dst, '+')
	}
	return appendPadded(dst, uint64(exponent), exponentDigits.of(style))
}
