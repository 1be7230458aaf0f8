package process

import "syscall"

// attributes keep Ctrl-C from reaching the program, so that the lab can stop
// things in order, and end the program if the lab is killed.
func attributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}
