//go:build !linux

package process

// tether does nothing: only Linux can kill a group when this process dies.
func tether(int) (untether func()) { return func() {} }

// onlyZombies cannot tell without Linux's /proc.
func onlyZombies(int) bool { return false }
