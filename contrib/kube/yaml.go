package kube

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"

	yamlv3 "go.yaml.in/yaml/v3"
)

// lineBreak is what YAML 1.1 counts as one.
var lineBreak = regexp.MustCompile("\r\n|[\r\n\u0085\u2028\u2029]")

// onlyDocument returns the one document that is not empty.
func onlyDocument(text []byte) (*yamlv3.Node, error) {
	var found *yamlv3.Node
	for decoder := yamlv3.NewDecoder(bytes.NewReader(text)); ; {
		doc := new(yamlv3.Node)
		switch err := decoder.Decode(doc); {
		case errors.Is(err, io.EOF) && found == nil:
			return nil, errors.New("the file is empty")
		case errors.Is(err, io.EOF):
			return found, nil
		case err != nil:
			return nil, syntaxError(err, text)
		case doc.Content[0].Tag == "!!null":
		case found != nil:
			return nil, fmt.Errorf("line %d: a second document begins; a file holds only one", doc.Line)
		case doc.Content[0].Kind != yamlv3.MappingNode:
			return nil, fmt.Errorf("line %d: want an object with an apiVersion and a kind", doc.Content[0].Line)
		default:
			found = doc
		}
	}
}

// syntaxError words a parser's error. It quotes nothing of the file, which may hold
// secrets, but names a character that is hard to see.
func syntaxError(err error, text []byte) error {
	if strings.Contains(err.Error(), "unknown anchor") {
		return errors.New("a value begins with *, and so names an anchor that the file lacks; put it in quotes")
	}
	n := 1 // the parser gives no number for the first line
	if _, scanErr := fmt.Sscanf(err.Error(), "yaml: line %d:", &n); scanErr != nil && !strings.Contains(err.Error(), "character that") {
		return err
	}
	lines := lineBreak.Split(string(text), n+1)
	if n < 1 || n > len(lines) {
		return err
	}
	// A line that has no key runs on, so the parser may stumble only a little later.
	for i := n; i >= max(n-2, 1); i-- {
		switch line := strings.TrimLeft(lines[i-1], " "); {
		case strings.HasPrefix(line, "\t"):
			return fmt.Errorf("%w; line %d is indented with a tab", err, i)
		case strings.Contains(line, "\u00a0"):
			return fmt.Errorf("%w; line %d has a no-break space", err, i)
		case strings.HasPrefix(line, "```"):
			return fmt.Errorf("%w; line %d is a Markdown code fence", err, i)
		case strings.HasPrefix(line, "//"):
			return fmt.Errorf("%w; line %d begins with //, but a comment begins with #", err, i)
		}
	}
	return err
}

var repeatedKey = regexp.MustCompile(`line \d+: key "[\w./-]{1,320}" already set`)

// conversionError words an error of the converter, most of which quote a value.
func conversionError(err error) error {
	if repeated := repeatedKey.FindString(err.Error()); repeated != "" {
		return errors.New(repeated)
	}
	if strings.Contains(err.Error(), "contains itself") {
		return errors.New("an anchor's value contains itself")
	}
	return errors.New("YAML cannot read a key or a value; look for a repeated key, a wrong tag or merge, .inf and .nan")
}

// nodeSize is what each value counts for beside its text, since an empty one takes memory too.
const nodeSize = 32

// expandedSize counts the text under node, up to just past the limit. The converter
// bounds how many nodes aliases add, but not how long those are.
func expandedSize(node *yamlv3.Node, anchors map[*yamlv3.Node]int) int {
	if node.Alias != nil {
		return anchors[node.Alias]
	}
	size := nodeSize + len(node.Value)
	for _, child := range node.Content {
		size = min(size+expandedSize(child, anchors), MaxManifestSize+1)
	}
	if node.Anchor != "" {
		anchors[node] = size
	}
	return size
}

// checkScalars refuses the scalars whose text would change with no type error
// to show for it: keys, which all become strings, and nulls, which become "".
func checkScalars(node *yamlv3.Node, field string) error {
	for i, child := range node.Content {
		child = cmp.Or(child.Alias, child)
		name, holdsText := "", true
		if !strings.HasPrefix(child.Tag, "!!") {
			return fmt.Errorf("line %d: YAML drops a word that begins with !; put the value in quotes", child.Line)
		}
		if node.Kind == yamlv3.MappingNode {
			if i%2 == 0 {
				if child.Kind != yamlv3.ScalarNode {
					return fmt.Errorf("line %d: a key is an object or a list, as in a template's {{ }}; put the value in quotes", child.Line)
				}
				if !keyKeepsText(child) {
					return fmt.Errorf("line %d, column %d: YAML does not read the key as text; put it in quotes", child.Line, child.Column)
				}
				continue
			}
			name = node.Content[i-1].Value
			holdsText = name == "value" || field == "labels" || field == "annotations"
		}
		if holdsText && child.Tag == "!!null" && child.Value != "" {
			return fmt.Errorf("line %d: YAML reads ~ and null as no value; put it in quotes or remove it", child.Line)
		}
		if node.Content[i].Alias != nil {
			continue // its content was checked at the anchor, and may hold this very alias
		}
		if err := checkScalars(child, name); err != nil {
			return err
		}
	}
	return nil
}

func keyKeepsText(key *yamlv3.Node) bool {
	if key.Style != 0 {
		return true
	}
	switch key.Value {
	case "y", "Y", "yes", "Yes", "YES", "on", "On", "ON", "n", "N", "no", "No", "NO", "off", "Off", "OFF":
		return false // the converter reads YAML 1.1, where these are booleans
	case "true", "false":
		return true
	}
	if n, err := strconv.Atoi(key.Value); err == nil {
		return strconv.Itoa(n) == key.Value
	}
	return key.Tag != "!!int" && key.Tag != "!!float" && key.Tag != "!!bool" && key.Tag != "!!null"
}
