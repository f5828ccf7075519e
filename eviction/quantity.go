package eviction

import (
	"errors"
	"fmt"
	"math"
	"math/big"
	"regexp"
	"strconv"
	"strings"
)

const (
	// Both limits are far above real use, and keep the arithmetic small.
	maxQuantityLength = 256
	maxExponent       = 1000

	wantQuantity = "a number with no suffix or one of Ki Mi Gi Ti Pi Ei n u m k M G T P E, such as 100Mi"
)

var (
	quantitySyntax = regexp.MustCompile(`^([+-]?(?:\d+\.?\d*|\.\d+))(?:([KMGTPE])i|([numkMGTPE])|[eE]([+-]?\d+))?$`)
	errNotQuantity = errors.New("want " + wantQuantity)
	errTooLarge    = errors.New("out of range: want less than 8Ei")
)

// ParseQuantity parses a Kubernetes quantity, such as 100Mi, 1.5G or 1e6. It rounds
// away from zero, so 100m, which is a tenth, gives 1. A value that does not fit an
// int64 is an error, as are more than 256 characters and an exponent beyond ±1000.
func ParseQuantity(s string) (int64, error) {
	n, err := parseQuantity(s)
	if err != nil {
		return 0, fmt.Errorf("eviction: bad quantity %q: %w", s, err)
	}
	return n, nil
}

func parseQuantity(s string) (int64, error) {
	if len(s) > maxQuantityLength {
		return 0, fmt.Errorf("want at most %d characters", maxQuantityLength)
	}
	match := quantitySyntax.FindStringSubmatch(s)
	if match == nil {
		return 0, errNotQuantity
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
		return 0, errTooLarge
	}
	return n.Int64(), nil
}

// formatQuantity writes n exactly, with the largest binary suffix that divides it.
func formatQuantity(n int64) string {
	suffix := ""
	for _, unit := range "KMGTPE" {
		if n == 0 || n%1024 != 0 {
			break
		}
		n, suffix = n/1024, string(unit)+"i"
	}
	return strconv.FormatInt(n, 10) + suffix
}

// Amount is a quantity, or a share of a signal's capacity. Set at most one field.
// As a threshold, the zero Amount and 100% are never met, and so switch a default off.
type Amount struct {
	Quantity int64   `json:"quantity,omitempty"` // in bytes, inodes or PIDs
	Percent  float64 `json:"percent,omitempty"`  // from 0 to 100
}

// Of returns the amount on a signal of that capacity, rounded down.
func (a Amount) Of(capacity int64) int64 {
	if a.Percent == 0 {
		return a.Quantity
	}
	// Millionths of a percent are whole for any share that people write, so that
	// 2.3% of 1000 is 23 and not a hair under it.
	const whole = 100_000_000
	share := int64(math.Round(a.Percent * (whole / 100)))
	return capacity/whole*share + capacity%whole*share/whole
}

// String returns the amount as the flags take it: 100Mi, or 10%.
func (a Amount) String() string {
	if a.Quantity != 0 {
		return formatQuantity(a.Quantity)
	}
	return strconv.FormatFloat(a.Percent, 'f', -1, 64) + "%"
}

func (a Amount) off() bool { return a == Amount{} || a.Percent == 100 }

func (a Amount) check() error {
	switch {
	case a.Quantity != 0 && a.Percent != 0:
		return errors.New("want a quantity or a percentage, not both")
	case a.Quantity < 0:
		return errors.New("want a quantity that is not negative")
	case !(a.Percent >= 0 && a.Percent <= 100): // NaN too
		return errors.New("want a percentage from 0% to 100%")
	}
	return nil
}

func parseAmount(s string) (a Amount, err error) {
	if number, ok := strings.CutSuffix(s, "%"); ok {
		if a.Percent, err = strconv.ParseFloat(number, 64); err != nil {
			return Amount{}, errors.New("want a percentage from 0% to 100%")
		}
	} else if a.Quantity, err = parseQuantity(s); errors.Is(err, errNotQuantity) {
		return Amount{}, fmt.Errorf("%w, or a percentage, such as 10%%", err)
	} else if err != nil {
		return Amount{}, err
	}
	return a, a.check()
}

// addCapped adds amounts that are not negative, and stops at the largest int64.
func addCapped(a, b int64) int64 {
	return a + min(b, math.MaxInt64-a)
}
