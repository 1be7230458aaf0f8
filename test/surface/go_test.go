package surface_test

import (
	"fmt"
	"go/constant"
	"go/types"
	"regexp"
	"strings"
	"testing"
)

// goNames lists the exported names of the packages that other modules may rely on.
func (c *codebase) goNames(t *testing.T) (lines []string) {
	t.Helper()
	for _, folder := range []string{"api", "starter", "worker"} {
		for _, object := range c.check(t, folder).exported() {
			for _, line := range declare(object) {
				lines = append(lines, "go "+folder+"."+line)
			}
		}
	}
	return lines
}

func declare(object types.Object) []string {
	switch object := object.(type) {
	case *types.Const:
		// A number is a limit or a default, which a release may raise.
		if object.Val().Kind() != constant.String {
			return []string{object.Name() + " const " + spell(object.Type())}
		}
		return []string{fmt.Sprintf("%s const %s = %s", object.Name(), spell(object.Type()), object.Val().ExactString())}
	case *types.TypeName:
		return declareType(object)
	case *types.Var:
		return []string{object.Name() + " var " + spell(object.Type())}
	}
	return []string{object.Name() + " " + spell(object.Type())}
}

// declareType gives each field and method a line, so that adding one changes no other. An interface is one line, since adding to it breaks its users.
func declareType(object *types.TypeName) (lines []string) {
	name, shape := object.Name(), spell(object.Type().Underlying())
	if fields, ok := object.Type().Underlying().(*types.Struct); ok {
		shape = "struct"
		for field := range fields.Fields() {
			if field.Exported() && field.Embedded() {
				lines = append(lines, name+"."+field.Name()+" embedded "+spell(field.Type()))
			} else if field.Exported() {
				lines = append(lines, name+"."+field.Name()+" field "+spell(field.Type()))
			}
		}
	}
	named, ok := object.Type().(*types.Named)
	if !ok {
		return append(lines, name+" alias "+spell(types.Unalias(object.Type())))
	}
	for method := range named.Methods() {
		kind := " method "
		if _, pointer := method.Signature().Recv().Type().(*types.Pointer); pointer {
			kind = " pointer method "
		}
		if method.Exported() {
			lines = append(lines, name+"."+method.Name()+kind+spell(method.Type()))
		}
	}
	return append(lines, name+" type"+typeParameters(named.TypeParams())+" "+shape)
}

func typeParameters(list *types.TypeParamList) string {
	if list.Len() == 0 {
		return ""
	}
	var parts []string
	for parameter := range list.TypeParams() {
		parts = append(parts, parameter.Obj().Name()+" "+spell(parameter.Constraint()))
	}
	return "[" + strings.Join(parts, ", ") + "]"
}

var internalType = regexp.MustCompile(`\binternal/[\w/]+\.\w+`)

// spell leaves out what no caller can depend on: the names of parameters, and of internal types.
func spell(t types.Type) string {
	if signature, ok := t.(*types.Signature); ok {
		bare := types.NewSignatureType(nil, nil, nil, unnamed(signature.Params()), unnamed(signature.Results()), signature.Variadic())
		return "func" + typeParameters(signature.TypeParams()) + strings.TrimPrefix(qualify(bare), "func")
	}
	return qualify(t)
}

func qualify(t types.Type) string {
	return internalType.ReplaceAllString(types.TypeString(t, func(p *types.Package) string { return strings.TrimPrefix(p.Path(), module) }), "<internal>")
}

func unnamed(tuple *types.Tuple) *types.Tuple {
	var variables []*types.Var
	for v := range tuple.Variables() {
		variables = append(variables, types.NewParam(0, nil, "", v.Type()))
	}
	return types.NewTuple(variables...)
}
