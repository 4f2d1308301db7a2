package cli

import (
	"fmt"

	"github.com/dustin/go-humanize"
)

// unknown stands for a figure that the cluster cannot give now.
const unknown = "-"

func figure[N int32 | int64](n *N) string {
	if n == nil {
		return unknown
	}
	return fmt.Sprint(*n)
}

func size(n *int64) string {
	if n == nil {
		return unknown
	}
	return humanize.IBytes(uint64(*n))
}

func orUnknown(text string) string {
	if text == "" {
		return unknown
	}
	return text
}

// Count is a number with its noun, such as "1 topic" or "2 topics".
func Count[N int | int32 | int64](n N, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}
