//go:build !linux

package main

// actAsInit has nothing to do, since only Linux makes a container's command process 1.
func actAsInit() (code int, ok bool) { return 0, false }
