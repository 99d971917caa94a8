package jsonbody

import (
	"cmp"
	"encoding/json"
	"reflect"
	"slices"
	"strings"
)

// Shape is the keys that the decoder matches in a type, at every depth. A type with
// neither fields nor elements, such as a map or one that decodes itself, takes any keys.
type Shape struct {
	typ      reflect.Type // without its pointers
	nullable bool         // the type has a value that encodes as null
	fields   []field      // of a struct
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
	case kind == reflect.Slice, kind == reflect.Array:
		s.element = known.of(s.typ.Elem())
	}
	return s
}

// fieldsOf lists a struct's own fields before those that it embeds, which they hide.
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
				fields = append(fields, field{cmp.Or(name, f.Name), known.of(f.Type)})
			case !slices.Contains(structs, inner):
				structs = append(structs, inner)
			}
		}
	}
	return fields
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

// field finds a key as the decoder does: as it is spelled, or else in any letter case.
func (s *Shape) field(key string) (field, bool) {
	i := slices.IndexFunc(s.fields, func(f field) bool { return f.name == key })
	if i < 0 {
		i = slices.IndexFunc(s.fields, func(f field) bool { return strings.EqualFold(f.name, key) })
	}
	if i < 0 {
		return field{}, false
	}
	return s.fields[i], true
}

// Fits reports whether body, which [Decode] has accepted for the type, was written for it.
// An object fits a struct if it is empty, or if the value of at least one key fits the field
// of that name. A list fits if every element does. Whatever the type itself encodes to fits.
func (s *Shape) Fits(body string) bool {
	if s.takesAnyKeys() {
		return true
	}
	d := json.NewDecoder(strings.NewReader(Trim(body)))
	d.UseNumber()
	return s.fits(d)
}

func (s *Shape) takesAnyKeys() bool { return s == nil || len(s.fields) == 0 && s.element == nil }

// fits reads one value from d. It passes over the body once, however deep that is.
func (s *Shape) fits(d *json.Decoder) bool {
	if s.takesAnyKeys() {
		return d.Decode(&skipped{}) == nil
	}
	token, err := d.Token()
	fits := err == nil
	switch token {
	case nil:
		return fits && s.nullable
	case json.Delim('['):
		for d.More() {
			fits = s.element.fits(d) && fits
		}
	case json.Delim('{'):
		for fits = !d.More(); d.More(); {
			f, known := s.field(nextKey(d))
			fits = f.shape.fits(d) && known || fits
		}
	default: // such as the text that stands for a []byte or an IP address
		return fits
	}
	_, _ = d.Token() // which closes the list or the object
	return fits
}

// skipped decodes from any value, and keeps nothing.
type skipped struct{}

func (*skipped) UnmarshalJSON([]byte) error { return nil }
