package process

// Witness sees nothing on Windows, which has no signal for every process.
type Witness struct{}

// Watch returns nil.
func Watch() *Witness { return nil }

// Signalled reports false.
func (*Witness) Signalled(<-chan struct{}) bool { return false }

// ServeAsWitness does nothing.
func ServeAsWitness() {}
