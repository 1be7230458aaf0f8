package wavefile

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/vmferry/vmferry/api"
)

// Write returns a wave as YAML. comment, which may be nil, gives the text to put beside a VM.
func Write(wave api.Wave, comment func(vm string) string) ([]byte, error) {
	encoded, err := json.Marshal(wave)
	if err != nil {
		return nil, fmt.Errorf("encode wave %s: %w", wave.Name, err)
	}
	reader := &jsonReader{Decoder: json.NewDecoder(bytes.NewReader(encoded)), content: encoded}
	reader.UseNumber()
	root := reader.node()
	style(root, "", comment)
	var out bytes.Buffer
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	if err := errors.Join(encoder.Encode(root), encoder.Close()); err != nil {
		return nil, fmt.Errorf("encode wave %s: %w", wave.Name, err)
	}
	return out.Bytes(), nil
}

var (
	bareWord = regexp.MustCompile(`^[A-Za-z][-\w./]*$`)
	// otherType is what some YAML reader would not take as text.
	otherType   = regexp.MustCompile(`(?i)^(y|n|yes|no|on|off|true|false|null)$`)
	unprintable = regexp.MustCompile(`[\p{C}\p{Zl}\p{Zp}]`)
	notText     = []string{"maxConcurrent", "failureBudget", "paused", "batch", "diskMiBPerSecond", "warm", "noStart"}
)

// style puts each VM, window and freeze on one line. key is the one that the node is under.
func style(node *yaml.Node, key string, comment func(string) string) {
	switch {
	case node.Kind != yaml.ScalarNode:
		node.Tag, node.Value = "", ""
	case slices.Contains(notText, key):
		node.Tag = ""
	case !bareWord.MatchString(node.Value) || otherType.MatchString(node.Value):
		node.Style = yaml.DoubleQuotedStyle
	}
	isVM := (key == "vms" || key == "tiers") && node.Kind != yaml.SequenceNode
	if node.Kind == yaml.MappingNode && (isVM || key == "windows" || key == "freezes") || node.Kind == yaml.SequenceNode && (key == "after" || key == "checks") {
		node.Style = yaml.FlowStyle
	}
	for i, child := range node.Content {
		switch {
		case node.Kind == yaml.SequenceNode:
			style(child, key, comment)
		case i%2 == 0 || key == "networks":
			style(child, "", nil)
		default:
			style(child, node.Content[i-1].Value, comment)
		}
	}
	if isVM && comment != nil {
		vm := node.Value
		if node.Kind == yaml.MappingNode {
			vm = node.Content[1].Value
		}
		node.LineComment = strings.TrimSpace(unprintable.ReplaceAllString(comment(vm), " "))
	}
}
