package main

import (
	"os"
	"syscall"
)

// stopSignals has the names that Go knows here. Package adapt explains that none can be sent.
var stopSignals = map[string]os.Signal{"INT": syscall.SIGINT, "TERM": syscall.SIGTERM}
