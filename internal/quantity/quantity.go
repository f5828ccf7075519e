// Package quantity reads, writes and adds amounts in the notation of Kubernetes.
package quantity

import (
	"errors"
	"fmt"
	"math"
	"math/big"
	"regexp"
	"strconv"
	"strings"
)

// Both limits are far above real use, and keep the arithmetic small.
const (
	maxLength   = 256
	maxExponent = 1000
)

// ErrSyntax is the error for text that is no quantity at all.
var ErrSyntax = errors.New("want a number with no suffix or one of Ki Mi Gi Ti Pi Ei n u m k M G T P E, such as 100Mi")

var syntax = regexp.MustCompile(`^([+-]?(?:\d+\.?\d*|\.\d+))(?:([KMGTPE])i|([numkMGTPE])|[eE]([+-]?\d+))?$`)

// Parse reads a quantity such as 100Mi, 1.5G or 1e6, and rounds it away from zero.
func Parse(s string) (int64, error) {
	if len(s) > maxLength {
		return 0, fmt.Errorf("want at most %d characters", maxLength)
	}
	match := syntax.FindStringSubmatch(s)
	if match == nil {
		return 0, ErrSyntax
	}
	number, binary, decimal, exponent := match[1], match[2], match[3], match[4]
	whole, fraction, _ := strings.Cut(number, ".")
	n, _ := new(big.Int).SetString(whole+fraction, 10)
	power := -len(fraction)
	switch {
	case binary != "":
		n.Lsh(n, uint(10*strings.Index(" KMGTPE", binary)))
	case decimal != "":
		power += 3 * (strings.Index("num kMGTPE", decimal) - 3)
	case exponent != "":
		e, err := strconv.Atoi(exponent)
		if err != nil || e < -maxExponent || e > maxExponent {
			return 0, fmt.Errorf("want an exponent within ±%d", maxExponent)
		}
		power += e
	}
	scale := new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(max(power, -power))), nil)
	if power >= 0 {
		n.Mul(n, scale)
	} else {
		_, rest := n.QuoRem(n, scale, new(big.Int))
		n.Add(n, big.NewInt(int64(rest.Sign())))
	}
	if !n.IsInt64() {
		return 0, errors.New("out of range: want less than 8Ei")
	}
	return n.Int64(), nil
}

// Format writes n exactly, with the largest binary suffix that divides it.
func Format(n int64) string {
	suffix := ""
	for _, unit := range "KMGTPE" {
		if n == 0 || n%1024 != 0 {
			break
		}
		n /= 1024
		suffix = string(unit) + "i"
	}
	return strconv.FormatInt(n, 10) + suffix
}

// Add returns a + b, or the largest int64 if that is less. A negative amount counts as zero.
func Add(a, b int64) int64 {
	a, b = max(a, 0), max(b, 0)
	return a + min(b, math.MaxInt64-a)
}
