package api

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// fieldError is a problem with one field of an input.
type fieldError struct{ field, message string }

func (e *fieldError) Error() string { return e.message }

func faultIn(field, format string, args ...any) error {
	return &fieldError{field, fmt.Sprintf(format, args...)}
}

type nameRule struct {
	pattern *regexp.Regexp
	max     int
	hint    string
}

var (
	label        = nameRule{regexp.MustCompile(`^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`), maxLabelLength, "lower-case letters, digits and inner hyphens"}
	instanceName = nameRule{regexp.MustCompile(`^[a-z]([-a-z0-9]*[a-z0-9])?$`), MaxNameLength, "lower-case letters, digits and inner hyphens, starting with a letter"}
	subdomain    = nameRule{regexp.MustCompile(`^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$`), 253, "lower-case letters, digits, and inner dots and hyphens"}
)

func (r nameRule) validate(field, value string) error {
	if value == "" || len(value) <= r.max && r.pattern.MatchString(value) {
		return nil
	}
	return faultIn(field, "%s is %.80q: use at most %d %s", field, value, r.max, r.hint)
}

func required(field, value string) error {
	if value == "" {
		return faultIn(field, "%s is required", field)
	}
	return nil
}

func bounded(field, value string) error {
	if len(value) > maxTextLength {
		return faultIn(field, "%s is %d bytes long and the limit is %d", field, len(value), maxTextLength)
	}
	return nil
}

func oneOf(field, value string, allowed ...string) error {
	if value == "" || slices.Contains(allowed, value) {
		return nil
	}
	return faultIn(field, "%s is %.80q: use %s", field, value, strings.Join(allowed, " or "))
}

func joinProblems(problems []error) *Error {
	var texts []string
	for _, problem := range problems {
		if problem != nil {
			texts = append(texts, problem.Error())
		}
	}
	if texts == nil {
		return nil
	}
	return invalid("%s.", strings.Join(texts, "; "))
}

func invalid(format string, args ...any) *Error {
	return Errorf(CodeInvalidInput, format, args...)
}

// names checks a list of hooks or webhooks.
func names(field string, list []string) (problems []error) {
	const most = 24
	if len(list) > most {
		return []error{faultIn(field, "%s has %d names and the limit is %d", field, len(list), most)}
	}
	for _, name := range list {
		problems = append(problems, required(field, name), label.validate(field, name))
	}
	return problems
}
