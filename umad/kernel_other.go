//go:build !linux

package umad

import "errors"

func openKernel(string) (kernel, error) { return nil, errors.ErrUnsupported }
