//go:build !linux

package process

import "syscall"

// attributes keep Ctrl-C from reaching the program, so that the lab can stop things in order.
func attributes() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }
