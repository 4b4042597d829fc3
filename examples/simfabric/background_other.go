//go:build !unix

package main

func surviveInBackground() {}
