package elem

import (
	"fmt"
	"hash"
	"hash/crc32"
	"reflect"
	"sync"
)

// The Type of a record holds its size above a digest of its layout, so that two
// ranks can tell most records apart without having agreed on anything.
const (
	digestBits = 12
	// MaxRecordBytes is the size of the largest record.
	MaxRecordBytes = 1<<(32-digestBits) - 1
)

// IsRecord reports whether t stands for a struct or an array.
func (t Type) IsRecord() bool { return t>>digestBits != 0 }

type described struct {
	t   Type
	err error
}

var records sync.Map // reflect.Type → described

// RecordOf returns the Type of any T that holds no pointers. That of an Element is its own.
func RecordOf[T any]() (Type, error) {
	goType := reflect.TypeFor[T]()
	known, ok := records.Load(goType)
	if !ok {
		t, err := describe(goType)
		known, _ = records.LoadOrStore(goType, described{t, err})
	}
	d, _ := known.(described)
	return d.t, d.err
}

func describe(goType reflect.Type) (Type, error) {
	if t := builtin(goType); t != None {
		return t, nil
	}
	digest := crc32.NewIEEE()
	switch err := walk(goType, goType.String(), digest); {
	case err != nil:
		return None, err
	case goType.Size() == 0 || goType.Size() > MaxRecordBytes:
		return None, fmt.Errorf("%v takes %d bytes, and a record takes 1 to %d", goType, goType.Size(), MaxRecordBytes)
	}
	return Type(goType.Size())<<digestBits | Type(digest.Sum32()%(1<<digestBits)), nil
}

// walk adds the layout of goType, but not its names, to digest. path is how an error speaks of it.
func walk(goType reflect.Type, path string, digest hash.Hash) (err error) {
	switch t := builtin(goType); {
	case t != None:
		_, err = fmt.Fprintf(digest, "%v;", t)
	case goType.Kind() == reflect.Array:
		if _, err = fmt.Fprintf(digest, "[%d]", goType.Len()); err == nil {
			err = walk(goType.Elem(), path+"[i]", digest)
		}
	case goType.Kind() == reflect.Struct:
		for field := range goType.Fields() {
			if err := walk(field.Type, path+"."+field.Name, digest); err != nil {
				return err
			}
		}
	default:
		err = fmt.Errorf("%s has the type %v, which holds a pointer and so means nothing to another rank", path, goType)
	}
	return err
}
