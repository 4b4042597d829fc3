package gmp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/umad"
)

// Agent talks to one device at a time, and reuses its buffers for the next. It is for one goroutine.
type Agent struct {
	client *Client
	base   umad.Address
	lid    mad.LID
	device semaphore
	// redirected holds the address of each class that the device serves elsewhere.
	redirected map[mad.Class]umad.Address
	request    umad.Request
	out, in    [mad.Size]byte
}

// NewAgent returns an Agent that is turned to no device yet.
func (c *Client) NewAgent() (*Agent, error) {
	info, err := c.conn.Info()
	if err != nil {
		return nil, err
	}
	return &Agent{
		client: c, base: umad.Address{QP: mad.QP1, SL: c.options.SL, PKeyIndex: info.DefaultPKeyIndex},
		request: umad.Request{Timeout: c.options.Timeout, Attempts: c.options.Attempts, Gate: c.window},
	}, nil
}

// Turn directs the agent at the device with the given LID.
func (a *Agent) Turn(lid mad.LID) error {
	if !lid.IsUnicast() {
		return ErrNoLID
	}
	a.lid, a.device, a.redirected = lid, a.client.device(lid), nil
	return nil
}

// Where the attribute lies in a MAD of each class.
const performanceData, mellanoxData = 64, 32

// Performance sends attr to the performance agent, and replaces it with the answer.
func (a *Agent) Performance(ctx context.Context, method mad.Method, attr mad.Attribute) error {
	clear(a.out[:])
	return a.exchange(ctx, mad.NewHeader(mad.ClassPerformance, method, attr.AttributeID(), 0), performanceData, attr)
}

// Mellanox gets an attribute of the vendor's class. The request holds attr too, for its index fields.
func (a *Agent) Mellanox(ctx context.Context, key mad.Key, modifier uint32, attr mad.Attribute) error {
	request := mad.MellanoxMAD{Header: mad.NewHeader(mad.ClassMellanox, mad.MethodGet, attr.AttributeID(), modifier), Key: key}
	request.Append(a.out[:0])
	return a.exchange(ctx, request.Header, mellanoxData, attr)
}

// Capabilities asks what the performance agent can do. The attribute is optional,
// so an agent that does not support it has no capabilities. Any other failure is an error,
// since a guess would select narrower counters than the last scan read.
func (a *Agent) Capabilities(ctx context.Context) (mad.ClassPortInfo, error) {
	var info mad.ClassPortInfo
	err := a.Performance(ctx, mad.MethodGet, &info)
	if errors.Is(err, mad.StatusUnsupportedAttribute) || errors.Is(err, mad.StatusUnsupportedMethod) {
		return mad.ClassPortInfo{}, nil
	}
	return info, err
}

func (a *Agent) exchange(ctx context.Context, header mad.Header, offset int, attr mad.Attribute) error {
	header.Append(a.out[:0])
	attr.Append(a.out[:offset])
	answer, err := a.persist(ctx, &header, offset)
	if err != nil {
		return fmt.Errorf("%v %s at LID %v: %w", header.Method, header.AttributeID.Name(header.Class), a.lid, err)
	}
	return attr.Decode(answer[offset:])
}

const (
	firstBusyPause  = 2 * time.Millisecond
	maxRedirections = 3
)

// persist sends the request again while the device is busy, for as long as it would wait for
// a silent one, and follows it where it redirects.
func (a *Agent) persist(ctx context.Context, header *mad.Header, offset int) ([]byte, error) {
	patience := a.request.Timeout * time.Duration(a.request.Attempts)
	for pause, redirections := firstBusyPause, 0; ; {
		answer, err := a.send(ctx, header)
		status, _ := errors.AsType[mad.Status](err)
		switch {
		case status&mad.StatusBusy != 0 && patience > 0:
			select {
			case <-time.After(min(pause, patience)):
			case <-ctx.Done():
				return nil, context.Cause(ctx)
			}
			patience, pause = patience-pause, 2*pause
		case status == mad.StatusRedirect && redirections < maxRedirections:
			redirections++
			if !a.follow(header.Class, answer[offset:]) {
				return nil, fmt.Errorf("%w, to a GID or with a Q_Key, which cannot be followed", status)
			}
		default:
			return answer, err
		}
	}
}

func (a *Agent) follow(class mad.Class, payload []byte) bool {
	const wellKnownQKey mad.QKey = 0x80010000
	var info mad.ClassPortInfo
	_ = info.Decode(payload) // An answer is padded to a whole MAD.
	if !info.RedirectLID.IsUnicast() || info.RedirectQKey != wellKnownQKey && info.RedirectQKey != 0 {
		return false
	}
	if a.redirected == nil {
		a.redirected = map[mad.Class]umad.Address{}
	}
	to := a.base
	to.LID, to.QP, to.SL = info.RedirectLID, cmp.Or(info.RedirectQP, mad.QP1), info.RedirectSL
	a.redirected[class] = to
	return true
}

// send holds the device's slot until the answer or the last timeout. The window's slot is freed sooner.
func (a *Agent) send(ctx context.Context, header *mad.Header) ([]byte, error) {
	if before := a.client.options.BeforeSend; before != nil {
		if err := before(ctx); err != nil {
			return nil, err
		}
	}
	if err := a.device.Enter(ctx); err != nil {
		return nil, err
	}
	defer a.device.Leave()
	to, redirected := a.redirected[header.Class]
	if !redirected {
		to = a.base
		to.LID = a.lid
	}
	a.request.To, a.request.Data = to, a.out[:]
	answer, err := a.client.conn.Do(ctx, &a.request, a.in[:0])
	if err != nil {
		return nil, err
	}
	answer = mad.Pad(answer)
	var response mad.Header
	if err := cmp.Or(response.Decode(answer), response.Err()); err != nil {
		return answer, err
	}
	if response.AttributeID != header.AttributeID {
		return nil, fmt.Errorf("the answer holds %s", response.AttributeID.Name(header.Class))
	}
	return answer, nil
}

// Unresponsive reports whether err means that a device used up all the time that a query has.
func Unresponsive(err error) bool {
	status, _ := errors.AsType[mad.Status](err)
	return status&mad.StatusBusy != 0 || errors.Is(err, umad.ErrTimeout)
}
