package elem

// Loc is a value and where it was found. It takes 16 bytes: Value, padded to 8, and Index.
type Loc[T float32 | float64 | int32 | int64 | int] struct {
	Value T
	Index int
}

// IsLoc reports whether t is that of a Loc.
func (t Type) IsLoc() bool { return TypeLocInt32 <= t && t <= TypeLocFloat64 }

// LocValue returns the type of Value in a Loc of type t.
func (t Type) LocValue() Type {
	return [...]Type{TypeInt32, TypeInt64, TypeFloat32, TypeFloat64}[t-TypeLocInt32]
}
