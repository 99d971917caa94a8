//go:build unix && !linux

package process

import "syscall"

func ownGroup() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }

// sleepsUndisturbed cannot tell without Linux's /proc.
func sleepsUndisturbed(int) bool { return false }
