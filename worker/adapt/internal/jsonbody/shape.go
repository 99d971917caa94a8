package jsonbody

import (
	"cmp"
	"encoding/json"
	"fmt"
	"iter"
	"reflect"
	"slices"
	"strings"
)

// maxDepth bounds how far into a body a shape is followed, since each level reads its part again.
const maxDepth = 8

// Shape is the keys that the decoder matches in a type. A type with
// neither fields nor elements, such as a map or one that decodes itself, takes any keys.
type Shape struct {
	typ      reflect.Type // without its pointers
	nullable bool         // the type has a value that encodes as null
	fields   []field      // of a struct
	rawType  reflect.Type // a struct with the same keys, which keeps each value as text
	element  *Shape       // of a slice or an array
}

type field struct {
	name  string
	shape *Shape
}

// ShapeOf returns the shape of t.
func ShapeOf(t reflect.Type) *Shape { return shapes{}.of(t) }

// shapes holds those that are made or begun, since a type may contain itself.
type shapes map[reflect.Type]*Shape

func (known shapes) of(t reflect.Type) *Shape {
	if s, ok := known[t]; ok {
		return s
	}
	s := &Shape{typ: indirect(t), nullable: t.Kind() == reflect.Pointer || t.Kind() == reflect.Slice}
	known[t] = s
	switch kind := s.typ.Kind(); {
	case reflect.PointerTo(s.typ).Implements(reflect.TypeFor[json.Unmarshaler]()):
	case kind == reflect.Struct:
		s.fields = known.fieldsOf(s.typ)
		s.rawType = rawTypeOf(s.fields)
	case kind == reflect.Slice, kind == reflect.Array:
		s.element = known.of(s.typ.Elem())
	}
	return s
}

// fieldsOf lists a struct's own fields, and those of the structs that it embeds unless they are hidden.
func (known shapes) fieldsOf(t reflect.Type) []field {
	var fields []field
	structs := []reflect.Type{t} // and those that it embeds, which may embed it in turn
	for i := 0; i < len(structs); i++ {
		for f := range structs[i].Fields() {
			tag := f.Tag.Get("json")
			name, _, _ := strings.Cut(tag, ",")
			inner := indirect(f.Type)
			switch embedded := f.Anonymous && inner.Kind() == reflect.Struct; {
			case tag == "-" || !f.IsExported() && !embedded:
			case !embedded || name != "":
				name = cmp.Or(name, f.Name)
				if !slices.ContainsFunc(fields, func(f field) bool { return f.name == name }) {
					fields = append(fields, field{name, known.of(f.Type)})
				}
			case !slices.Contains(structs, inner):
				structs = append(structs, inner)
			}
		}
	}
	return fields
}

// rawTypeOf leaves the matching of keys to the decoder, which spends no memory on those that match nothing.
func rawTypeOf(fields []field) reflect.Type {
	raw := make([]reflect.StructField, len(fields))
	for i, f := range fields {
		raw[i] = reflect.StructField{
			Name: fmt.Sprint("Field", i), Type: reflect.TypeFor[json.RawMessage](), Tag: reflect.StructTag(fmt.Sprintf("json:%q", f.name+",")),
		}
	}
	return reflect.StructOf(raw)
}

func indirect(t reflect.Type) reflect.Type {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	return t
}

// Keys returns the names of a struct's fields as JSON has them. It returns none for any other type.
func (s *Shape) Keys() []string {
	keys := make([]string, len(s.fields))
	for i, f := range s.fields {
		keys[i] = f.name
	}
	return keys
}

// values yields each of a struct's fields, and the value that the object in text has for it, or nil.
func (s *Shape) values(text []byte) iter.Seq2[field, json.RawMessage] {
	return func(yield func(field, json.RawMessage) bool) {
		if len(s.fields) == 0 {
			return
		}
		raw := reflect.New(s.rawType)
		_ = json.Unmarshal(text, raw.Interface()) // what is no object has no values
		for i, f := range s.fields {
			if !yield(f, raw.Elem().Field(i).Bytes()) {
				return
			}
		}
	}
}

// Missing returns those of [Shape.Keys] that body does not have.
func (s *Shape) Missing(body string) []string {
	var keys []string
	for f, value := range s.values([]byte(Trim(body))) {
		if value == nil {
			keys = append(keys, f.name)
		}
	}
	return keys
}

// Fits reports whether body, which [Decode] has accepted for the type, was written for it.
// An object fits a struct if it is empty, or if the value of at least one key fits the field
// of that name. A list fits if every element does, and none is null in place of a struct.
// Whatever the type itself encodes to fits.
func (s *Shape) Fits(body string) bool { return s.fits([]byte(Trim(body)), maxDepth) }

func (s *Shape) fits(text []byte, depth int) bool {
	switch {
	case depth == 0, len(s.fields) == 0 && s.element == nil:
	case text[0] == '[' && s.element != nil && (len(s.element.fields) > 0 || s.element.element != nil):
		for _, element := range Members(text) {
			if element[0] == 'n' && !s.element.nullable || !s.element.fits(element, depth-1) {
				return false
			}
		}
	case text[0] == '{' && !IsEmptyObject(string(text)):
		for f, value := range s.values(text) {
			if value != nil && f.shape.fits(value, depth-1) {
				return true
			}
		}
		return false
	}
	return true
}

// IsEmptyObject reports whether body is {}, however it is spaced.
func IsEmptyObject(body string) bool {
	rest, isObject := strings.CutPrefix(Trim(body), "{")
	return isObject && Trim(rest) == "}"
}
