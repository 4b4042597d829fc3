package mad

// Codec is what every layout implements.
type Codec interface {
	Append(b []byte) []byte
	Decode(b []byte) error
	Layout() []Field
}
