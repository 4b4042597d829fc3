//go:build guest && linux

package guest_test

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

const (
	// verdict precedes the tests' exit code on the console, since QEMU's own is always 0.
	verdict   = "guest exit code: "
	flagsFile = "/flags"
	debugDir  = "/sys/kernel/debug"
)

func TestMain(m *testing.M) {
	if os.Getpid() == 1 && os.Args[0] == "/init" {
		runAsInit(m)
	}
	if err := runGuest(); err != nil {
		fmt.Fprintln(os.Stderr, "guest:", err)
		os.Exit(1)
	}
}

func runGuest() error {
	dir, err := os.MkdirTemp("", "ibkit-guest")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	kernel, initramfs, err := buildImage(dir, guestFlags())
	if err != nil {
		return err
	}
	qemu := exec.Command("qemu-system-x86_64", append(processor(), "-m", "1024",
		"-nodefaults", "-nic", "none", "-display", "none", "-serial", "stdio", "-no-reboot", "-kernel", kernel, "-initrd", initramfs,
		"-append", "console=ttyS0 quiet loglevel=3 panic=-1 panic_on_warn=1 oops=panic mitigations=off cryptomgr.notests")...)
	// If the guest hangs, go test ends this process at its -timeout, and QEMU with it.
	qemu.Stderr, qemu.SysProcAttr = os.Stderr, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	console, err := qemu.StdoutPipe()
	if err != nil {
		return err
	}
	if err := qemu.Start(); err != nil {
		return err
	}
	return errors.Join(relay(console), qemu.Wait())
}

// processor returns QEMU's flags for the CPU. The emulated one's clock counts instructions, one
// a nanosecond, and skips idle time: a busy host trips no timeout, and waiting costs nothing.
// KVM is not the default also because, when nested, it can open and then never boot the kernel.
func processor() []string {
	if os.Getenv("IBKIT_GUEST_KVM") != "" {
		return []string{"-accel", "kvm", "-cpu", "host", "-smp", "2"}
	}
	return []string{"-accel", "tcg", "-icount", "shift=0,sleep=off"}
}

// guestFlags leaves out the flags that name files of the host.
func guestFlags() []string {
	return slices.DeleteFunc(slices.Clone(os.Args[1:]), func(flag string) bool { return strings.Contains(flag, "=/") })
}

// relay prints the guest's console as this test's own output, and returns the verdict.
func relay(console io.Reader) error {
	result := errors.New("the guest stopped before its tests ended")
	lines := bufio.NewScanner(console)
	lines.Buffer(nil, 1<<24)
	for lines.Scan() {
		switch code, last := strings.CutPrefix(lines.Text(), verdict); {
		case !last:
			fmt.Println(lines.Text())
		case code == "0":
			result = nil
		default:
			result = errors.New("tests failed")
		}
	}
	return result
}

func runAsInit(m *testing.M) {
	code := 1
	if err := setUpGuest(); err != nil {
		fmt.Println("setting up the guest:", err)
	} else {
		code = m.Run()
	}
	fmt.Printf("%s%d\n", verdict, code)
	_ = unix.IoctlSetInt(int(os.Stdout.Fd()), unix.TCSBRK, 1) // waits until the console has sent everything
	panic(unix.Reboot(unix.LINUX_REBOOT_CMD_POWER_OFF))
}

func setUpGuest() error {
	for dir, kind := range map[string]string{"/dev": "devtmpfs", "/proc": "proc", "/sys": "sysfs", "/tmp": "tmpfs"} {
		if err := errors.Join(os.MkdirAll(dir, 0o755), unix.Mount(kind, dir, kind, 0, "")); err != nil {
			return fmt.Errorf("mounting %s: %w", dir, err)
		}
	}
	if err := unix.Mount("debugfs", debugDir, "debugfs", 0, ""); err != nil {
		return fmt.Errorf("mounting %s: %w", debugDir, err)
	}
	_ = os.Remove("/dev/console") // or OpenSM, finding no syslog, writes there
	flags, err := os.ReadFile(flagsFile)
	os.Args = append(os.Args[:1], strings.FieldsFunc(string(flags), func(r rune) bool { return r == '\n' })...)
	return errors.Join(err, os.Setenv("PATH", "/bin"), loadModule("ib_core", ""), loadModule("ib_umad", ""))
}

func loadModule(name, parameters string) error {
	file, err := os.Open("/modules/" + name + ".ko")
	if err != nil {
		return err
	}
	defer file.Close()
	return os.NewSyscallError("loading "+name, unix.FinitModule(int(file.Fd()), parameters, 0))
}

func unloadModule(name string) error {
	return os.NewSyscallError("unloading "+name, unix.DeleteModule(name, 0))
}
