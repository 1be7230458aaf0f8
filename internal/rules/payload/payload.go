// Package payload reads the JSON that a workflow or a signal is given.
package payload

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"reflect"
	"strings"

	"github.com/vmferry/vmferry/api"
)

// maxDocument is the size limit, in bytes, of an input or a signal's payload.
const maxDocument = 64 << 10

// Decode reads a JSON object into the struct that v points at. It refuses
// unknown and repeated fields, because a misspelt "cutover" or "noStart" must
// not fall back to a default. An empty document leaves v as it is.
func Decode(document []byte, v any) *api.Error {
	if len(document) > maxDocument {
		return invalid("The JSON is %d bytes long and the limit is %d.", len(document), maxDocument)
	}
	document = bytes.TrimSpace(bytes.TrimPrefix(document, []byte("\ufeff")))
	if len(document) == 0 {
		return nil
	}
	decoder := json.NewDecoder(bytes.NewReader(document))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(v); err != nil {
		return explainDecode(err, v)
	}
	if _, err := decoder.Token(); !errors.Is(err, io.EOF) {
		return invalid("There is text after the JSON object. Send one object.")
	}
	if field := repeatedField(document); field != "" {
		return invalid("Field %q is given twice. Keep one.", field)
	}
	return nil
}

func explainDecode(err error, v any) *api.Error {
	if field, ok := strings.CutPrefix(err.Error(), "json: unknown field "); ok {
		return invalid("Unknown field %s. The fields are: %s.", field, fieldNames(v))
	}
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		if wrong.Field == "" {
			return invalid("Got a JSON %s. Send an object with these fields: %s.", wrong.Value, fieldNames(v))
		}
		return invalid("Field %q is a JSON %s and must be %s.", wrong.Field, wrong.Value, jsonKind(wrong.Type))
	}
	return invalid("The JSON cannot be read: %v.", err)
}

func jsonKind(t reflect.Type) string {
	switch t.Kind() {
	case reflect.Bool:
		return "true or false"
	case reflect.Slice:
		return "a list"
	case reflect.Map, reflect.Struct:
		return "an object"
	default:
		return "a string"
	}
}

func fieldNames(v any) string {
	var names []string
	t := reflect.TypeOf(v).Elem()
	for i := range t.NumField() {
		name, _, _ := strings.Cut(t.Field(i).Tag.Get("json"), ",")
		names = append(names, name)
	}
	return strings.Join(names, ", ")
}

// repeatedField returns a top-level key that a valid document has twice.
// Case is ignored, as it is by encoding/json.
func repeatedField(document []byte) string {
	decoder := json.NewDecoder(bytes.NewReader(document))
	if _, err := decoder.Token(); err != nil {
		return ""
	}
	seen := map[string]bool{}
	for decoder.More() {
		token, err := decoder.Token()
		key, _ := token.(string)
		if err != nil || decoder.Decode(new(json.RawMessage)) != nil {
			return ""
		}
		if seen[strings.ToLower(key)] {
			return key
		}
		seen[strings.ToLower(key)] = true
	}
	return ""
}

func invalid(format string, args ...any) *api.Error {
	return api.Errorf(api.CodeInvalidInput, format, args...)
}
