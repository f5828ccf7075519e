package staticpod

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// ExpandPlaceholders replaces what library-go's installer does, wherever it stands in
// the text: REVISION, NODE_NAME, and NODE_ENVVAR_NAME, which is the node's name with
// underscores for its dots and dashes. In YAML, quote a REVISION that is a whole string.
//
// The node's name has to be made of letters, digits, dots and dashes, so that it cannot
// change the text's structure. It may be empty if the text does not ask for it.
func ExpandPlaceholders(text []byte, revision int, nodeName string) ([]byte, error) {
	if ok, _ := regexp.MatchString(`^([A-Za-z0-9][A-Za-z0-9.-]{0,252})?$`, nodeName); !ok {
		return nil, fmt.Errorf("the node's name is %q; want up to 253 letters, digits, dots and dashes, with a letter or digit first", nodeName)
	}
	if bytes.IndexByte(text, 0) >= 0 {
		return nil, errors.New("placeholders are found only in UTF-8; save the file as that")
	}
	for _, placeholder := range []string{"NODE_NAME", "NODE_ENVVAR_NAME"} {
		if nodeName == "" && bytes.Contains(text, []byte(placeholder)) {
			return nil, fmt.Errorf("found the placeholder %s, but no node name is set", placeholder)
		}
	}
	replacer := strings.NewReplacer(
		"REVISION", strconv.Itoa(revision),
		"NODE_NAME", nodeName,
		"NODE_ENVVAR_NAME", strings.NewReplacer(".", "_", "-", "_").Replace(nodeName),
	)
	return []byte(replacer.Replace(string(text))), nil
}

// expand returns what would be installed as that revision.
func (s *Store) expand(manifest []byte, revision int) ([]byte, error) {
	if !s.cfg.Placeholders {
		return manifest, nil
	}
	return ExpandPlaceholders(manifest, revision, s.cfg.NodeName)
}
