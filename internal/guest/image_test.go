//go:build guest && linux

package guest_test

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
)

var (
	ourPrograms = []string{"refsm", "saquery", "sminfo", "smpquery"}
	cPrograms   = []string{"opensm", "osmtest", "saquery", "sminfo", "smpquery", "iblinkinfo", "ibnetdiscover", "ibportstate"}
	modules     = []string{"ib_core", "ib_umad", "ib_cm", "ib_ipoib", "vhca"}

	libraryPath = regexp.MustCompile(`(/\S+) \(0x`) // in the output of ldd
)

// ours returns the path in the guest of one of the example programs. The C tools are on the PATH.
func ours(program string) string { return "/ibkit/" + program }

// buildImage returns a kernel, and an initramfs in dir that runs the tests with the given flags.
func buildImage(dir string, flags []string) (kernel, initramfs string, err error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		cache = dir
	}
	kernelDir, err := output("./kernel.sh", filepath.Join(cache, "ibkit-guest"), os.Getenv("IBKIT_GUEST_KERNEL"))
	if err != nil {
		return "", "", err
	}
	root := tree(filepath.Join(dir, "root"))
	if err := root.fill(kernelDir); err != nil {
		return "", "", err
	}
	if err := os.WriteFile(string(root)+flagsFile, []byte(strings.Join(flags, "\n")), 0o600); err != nil {
		return "", "", err
	}
	initramfs = filepath.Join(dir, "initramfs")
	_, err = output("sh", "-c", `cd "$1" && find . | cpio --quiet -o -L -H newc >"$2"`, "sh", string(root), initramfs)
	return filepath.Join(kernelDir, "vmlinuz"), initramfs, err
}

// tree is the guest's root folder, made of links to the host's files.
type tree string

func (t tree) fill(kernelDir string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	errs := []error{t.addProgram("/init", self), t.buildOurs()}
	for _, name := range cPrograms {
		path, err := exec.LookPath(name)
		if err != nil {
			path = "/usr/sbin/" + name
		}
		errs = append(errs, t.addProgram("/bin/"+name, path))
	}
	for _, name := range modules {
		errs = append(errs, t.add("/modules/"+name+".ko", filepath.Join(kernelDir, name+".ko")))
	}
	// glibc loads this by name when a thread is cancelled, as OpenSM's are at exit.
	const unwinder = "/lib/x86_64-linux-gnu/libgcc_s.so.1"
	return errors.Join(append(errs, t.add(unwinder, unwinder))...)
}

func (t tree) buildOurs() error {
	args := []string{"build", "-buildvcs=false", "-ldflags=-s", "-o", string(t) + ours("")}
	for _, name := range ourPrograms {
		args = append(args, "../../examples/"+name)
	}
	_, err := output("go", args...)
	return err
}

func (t tree) add(path, source string) error {
	path = string(t) + path
	if _, err := os.Stat(source); err != nil {
		return fmt.Errorf("%w: .ci/run lists the Debian packages that these tests need", err)
	}
	if _, err := os.Lstat(path); err == nil {
		return nil
	}
	return errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.Symlink(source, path))
}

// addProgram adds a program with its shared libraries.
func (t tree) addProgram(path, source string) error {
	errs := []error{t.add(path, source)}
	listing, _ := output("ldd", source) // fails on a static program
	for _, match := range libraryPath.FindAllStringSubmatch(listing, -1) {
		errs = append(errs, t.add(match[1], match[1]))
	}
	return errors.Join(errs...)
}

func output(name string, args ...string) (string, error) {
	var stderr bytes.Buffer
	cmd := exec.Command(name, args...)
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s", cmd, err, &stderr)
	}
	return strings.TrimSpace(string(stdout)), nil
}
