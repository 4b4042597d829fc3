package simserver

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/ibkit/ibkit/internal/textfile"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/topology"
)

// node finds a node by its description, by its GUID, by ibnetdiscover's id for it
// ("H-0002c90300000004"), or by its host's name. As in ibsim, the first that fits is taken.
func (s *Server) node(name string) (*topology.Node, error) {
	var namesake *topology.Node
	var known []string
	for _, node := range s.design.Nodes() {
		if node.Description == name {
			return node, nil
		}
		known = append(known, cmp.Or(node.HostName(), node.Description))
		if node.HostName() == name && namesake == nil {
			namesake = node
		}
	}
	guid, _ := mad.ParseGUID(name)
	if kind, digits, ok := strings.Cut(name, "-"); ok && len(kind) == 1 {
		number, _ := strconv.ParseUint(digits, 16, 64)
		guid = mad.GUID(number)
	}
	if node := s.design.Node(guid); node != nil {
		return node, nil
	}
	if namesake == nil {
		return nil, fmt.Errorf("no node is called %s%s", textfile.Quote(name), textfile.Suggest(name, known...))
	}
	return namesake, nil
}

// attachmentPoint returns the port of a program that runs on the named node, or on the first if name is empty.
func (s *Server) attachmentPoint(name string) (*topology.Port, error) {
	switch {
	case name != "":
		node, err := s.node(name)
		if err != nil {
			return nil, err
		}
		return firstPort(node)
	case s.design.Local != nil:
		return s.design.Local, nil
	case len(s.design.Nodes()) == 0:
		return nil, errors.New("the fabric has no node")
	}
	return firstPort(s.design.Nodes()[0])
}

func firstPort(node *topology.Node) (*topology.Port, error) {
	if node.IsSwitch() {
		return node.Port(0), nil
	}
	for port := range node.Links() {
		return port, nil
	}
	if port := node.Port(1); port != nil {
		return port, nil
	}
	return nil, fmt.Errorf("%v has no port", node)
}
