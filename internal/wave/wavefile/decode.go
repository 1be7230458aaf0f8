package wavefile

import (
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/vmferry/vmferry/api"
)

const (
	// maxValues ends a file whose aliases repeat each other without bound.
	maxValues   = 200_000
	maxProblems = 1000
)

// decoder fills a struct by its JSON names. Unlike the YAML library's own it goes on after a
// problem, notes each value's line, and keeps text as written: 22:00 is no number, and 007 is not 7.
type decoder struct {
	lines    map[string]int
	problems []api.Problem
	values   int
	gaveUp   bool
}

func (d *decoder) problem(path string, node *yaml.Node, format string, args ...any) {
	problem := invalid(path, format, args...)
	problem.Line = node.Line
	d.problems = append(d.problems, problem)
	d.gaveUp = d.gaveUp || path == "" || len(d.problems) >= maxProblems
}

func (d *decoder) failedAt(path string) bool {
	return slices.ContainsFunc(d.problems, func(p api.Problem) bool { return p.Path == path || p.Path == parent(path) })
}

func (d *decoder) spend(node *yaml.Node) bool {
	if d.values++; d.values > maxValues && !d.gaveUp {
		d.problem("", node, "The wave has more than %d values, counting those that its aliases repeat.", maxValues)
	}
	return !d.gaveUp
}

func (d *decoder) decode(path string, node *yaml.Node, into reflect.Value) {
	if !d.spend(node) {
		return
	}
	if d.lines[path] == 0 {
		d.lines[path] = node.Line
	}
	if node.Kind == yaml.AliasNode {
		node = node.Alias
	}
	switch vm, isVM := into.Addr().Interface().(*api.WaveVM); {
	case isNull(node):
	case isVM && node.Kind == yaml.ScalarNode:
		vm.VM = node.Value
	case into.Kind() == reflect.Pointer:
		into.Set(reflect.New(into.Type().Elem()))
		d.decode(path, node, into.Elem())
	case into.Kind() == reflect.Slice:
		d.list(path, node, into)
	case into.Kind() != reflect.Struct && into.Kind() != reflect.Map:
		d.scalar(path, node, into)
	case node.Kind != yaml.MappingNode && into.Kind() == reflect.Map:
		d.problem(path, node, "Expected pairs such as {VM Network: backend}.")
	case node.Kind != yaml.MappingNode:
		d.problem(path, node, "Expected keys and values. The keys are: %s.", strings.Join(keysOf(into.Type()), ", "))
	default:
		d.mapping(path, node, into, map[string]bool{})
	}
}

// list takes a single value as a list of one.
func (d *decoder) list(path string, node *yaml.Node, into reflect.Value) {
	items := node.Content
	if node.Kind != yaml.SequenceNode {
		items = []*yaml.Node{node}
	}
	into.Set(reflect.MakeSlice(into.Type(), len(items), len(items)))
	for i, item := range items {
		d.decode(fmt.Sprintf("%s[%d]", path, i), item, into.Index(i))
	}
}

func (d *decoder) scalar(path string, node *yaml.Node, into reflect.Value) {
	word := strings.ToLower(strings.TrimSpace(node.Value))
	switch {
	case node.Kind != yaml.ScalarNode:
		d.problem(path, node, "Expected one value, and not a list or keys. Put it in quotes if it has brackets or a colon.")
	case into.Kind() == reflect.String:
		into.SetString(node.Value)
	case into.Kind() == reflect.Int:
		n, err := strconv.ParseInt(strings.TrimSuffix(word, ".0"), 10, 32)
		if err != nil {
			d.problem(path, node, "%.80q is not a whole number.", node.Value)
		}
		// Zero stands for the default, which is not what someone who writes it means.
		if into.SetInt(n); err == nil && n == 0 && path != "failureBudget" {
			d.problem(path, node, "%s must be at least 1. Leave it out for the default.", path)
		}
	case slices.Contains([]string{"true", "yes", "on"}, word):
		into.SetBool(true)
	case !slices.Contains([]string{"false", "no", "off"}, word):
		d.problem(path, node, "%.80q is neither true nor false.", node.Value)
	}
}

// mapping skips the keys in taken, which is how a mapping's own keys win over those that it merges in with <<.
func (d *decoder) mapping(path string, node *yaml.Node, into reflect.Value, taken map[string]bool) {
	var merged []*yaml.Node
	own := map[string]bool{}
	for i := 0; i+1 < len(node.Content) && d.spend(node); i += 2 {
		key, value := node.Content[i], node.Content[i+1]
		switch name := key.Value; {
		case key.Tag == "!!merge" && value.Kind == yaml.SequenceNode:
			merged = append(merged, value.Content...)
		case key.Tag == "!!merge":
			merged = append(merged, value)
		case own[name]:
			d.problem(join(path, name), key, "Key %.80q is given twice. Keep one.", name)
		case !taken[name]:
			own[name], taken[name] = true, true
			d.pair(path, key, value, into)
		}
	}
	for _, more := range merged {
		if more.Kind == yaml.AliasNode && more.Alias.Kind == yaml.MappingNode && more.Alias != node {
			d.mapping(path, more.Alias, into, taken)
		} else {
			d.problem(join(path, "<<"), more, "<< takes an alias of other keys and values, such as *common.")
		}
	}
}

func (d *decoder) pair(path string, key, value *yaml.Node, into reflect.Value) {
	at := join(path, fmt.Sprintf("%.80s", key.Value))
	d.lines[at] = key.Line
	if into.Kind() == reflect.Map {
		if into.IsNil() {
			into.Set(reflect.MakeMap(into.Type()))
		}
		item := reflect.New(into.Type().Elem()).Elem()
		d.decode(at, value, item)
		into.SetMapIndex(reflect.ValueOf(key.Value), item)
		return
	}
	keys := keysOf(into.Type())
	like := slices.IndexFunc(keys, func(known string) bool { return plain(known) == plain(key.Value) })
	switch {
	case slices.Contains(keys, key.Value):
		d.decode(at, value, into.FieldByIndex(fieldsOf(into.Type())[like].Index))
	case key.Value == "$schema" && path == "":
	case like >= 0:
		d.problem(at, key, "Unknown key %.80q. Write it %s.", key.Value, keys[like])
	default:
		d.problem(at, key, "Unknown key %.80q. The keys here are: %s.", key.Value, strings.Join(keys, ", "))
	}
}

func plain(key string) string {
	return strings.ToLower(strings.NewReplacer("-", "", "_", "", " ", "").Replace(key))
}

func fieldsOf(t reflect.Type) []reflect.StructField {
	return slices.DeleteFunc(reflect.VisibleFields(t), func(f reflect.StructField) bool { return f.Anonymous })
}

func keysOf(t reflect.Type) (keys []string) {
	for _, field := range fieldsOf(t) {
		key, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		keys = append(keys, key)
	}
	return keys
}
